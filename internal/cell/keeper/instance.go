package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/cell/durable"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// job is an instance or a task that the keeper has a record of.
type job struct {
	keeper *keeper
	// stops is read by the wait for its tree. It gets at most one value.
	stops chan process.Stop
	// ended is closed once the record says so.
	ended chan struct{}

	mu     sync.Mutex
	record Record
	// network is its container's network namespace, or nil.
	network *os.File
}

func (k *keeper) newJob(record Record) *job {
	j := &job{keeper: k, record: record, stops: make(chan process.Stop, 1), ended: make(chan struct{})}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.jobs[record.Instance] = j
	return j
}

// start spawns an instance, unless it has a record or a log.
func (k *keeper) start(launch Launch) {
	if k.job(launch.Instance) != nil {
		return
	}
	j := k.newJob(Record{Settings: launch.Settings, Root: process.Root{Tag: process.NewTag()}, Boot: k.boot})
	if launch.Command.Path == "" {
		j.record.Leader = launch.Container.Init
	}
	j.mu.Lock() // A stop waits for the spawn.
	k.work(func() {
		if k.logs.Has(launch.Source) {
			j.record.Interrupted = "it has run on this cell before"
			j.endLocked(nil)
			return
		}
		out := &capture{log: k.logs.Log(launch.Source)}
		out.log.Mark(launch.Owner)
		tree, err := j.spawn(launch.Command, out)
		if err != nil {
			j.record.Failure = err.Error()
			out.close()
			j.endLocked(nil)
			return
		}
		j.holdNetwork()
		j.record.Started = process.Uptime()
		if tree != nil {
			j.record.Root = tree.Root
		}
		j.save()
		j.mu.Unlock()
		j.tend(tree, out)
	})
}

// spawn returns no tree for a container's first process, which the agent starts once it has the record.
func (j *job) spawn(command process.Command, out *capture) (*process.Tree, error) {
	k, id := j.keeper, j.record.Instance
	if err := j.limit(); err != nil {
		return nil, fmt.Errorf("cannot enforce its memory_limit: %w", err)
	}
	// The marker is the file's name, so only its folder needs the sync. What it holds matters only until
	// the next boot.
	err := k.withDisk(func() error { return k.dir.save(j.record, os.O_CREATE|os.O_EXCL) })
	if err == nil {
		err = k.markers.Sync(k.dir.records())
	}
	stdio := [3]*os.File{k.null}
	for i := 1; i < len(stdio) && err == nil && !j.record.IsInit(); i++ {
		err = k.withDisk(func() (err error) {
			stdio[i], err = makePipe(k.dir.pipe(id, i == 2), command.User)
			return err
		})
		defer stdio[i].Close()
	}
	if err == nil {
		err = out.open(k.dir, j.record)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot prepare it in the cell's folder: %w", err)
	}
	if j.record.IsInit() {
		return nil, nil
	}
	options := process.Options{Tag: j.record.Tag, Stdio: stdio}
	if !j.record.Contained() {
		options.Group = j.record.Group
	}
	return k.reaper.Start(command, options)
}

// resume takes up a record that an earlier keeper left. It returns the job if that is about to end.
func (k *keeper) resume(record Record) (ending *job) {
	if record.Boot != k.boot {
		// Also if it had ended: a machine that shuts down signals everything.
		record.Interrupted = cmp.Or(record.Interrupted, "the machine rebooted")
		record.Ended = true
	}
	j := k.newJob(record)
	if record.Ended {
		k.publish(record)
		close(j.ended)
		return nil
	}
	if record.Leader.PID == 0 {
		j.record.Interrupted = "its keeper died while starting it"
	} else if record.KillAt != 0 {
		// Many programs take a second SIGTERM as an order to quit at once.
		j.stops <- process.Stop{Signal: record.StopSignal, KillAt: time.Now().Add(record.KillAt - process.Uptime())}
	}
	k.publish(j.record)
	out := &capture{log: k.logs.Log(record.Source)}
	if err := out.open(k.dir, record); err != nil {
		k.log.Warn("cannot take up an instance's output", "instance", record.Instance, "error", err)
	}
	if !record.Leader.Alive() {
		ending = j
	}
	j.holdNetwork()
	var tree *process.Tree
	if !record.IsInit() {
		tree = k.reaper.Adopt(record.Root)
	}
	k.work(func() { j.tend(tree, out) })
	return ending
}

func (j *job) setStopTimeout(timeout time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.record.Ended && j.record.KillAt == 0 && j.record.StopTimeout != timeout {
		j.record.StopTimeout = timeout
		j.save()
	}
}

// stop notes the deadline before the signal, so that the next keeper can keep it.
func (j *job) stop(interrupted string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.record.Ended || j.record.KillAt != 0 {
		return
	}
	j.record.KillAt = process.Uptime() + j.record.StopTimeout
	j.record.Interrupted = cmp.Or(j.record.Interrupted, interrupted)
	j.save()
	j.stops <- process.StopWithin(j.record.StopSignal, j.record.StopTimeout)
}

// tend waits for the end of a tree and records it. With no tree, it waits for the container's first process.
func (j *job) tend(tree *process.Tree, out *capture) {
	j.mu.Lock()
	record := j.record
	j.mu.Unlock()
	ranOut := j.watchMemory(record)
	var exit *process.Exit
	var killed bool
	if tree != nil {
		exit = tree.Wait(j.stops)
		killed = tree.Killed
	} else {
		killed = record.Container.Init.AwaitInit(j.stops, record.Container.StopSignal)
	}
	out.close()
	outOfMemory := ranOut()
	j.mu.Lock()
	j.record.RanOut = outOfMemory
	j.record.Killed = killed
	j.endLocked(exit)
}

// endLocked records the end, and unlocks mu.
func (j *job) endLocked(exit *process.Exit) {
	k, source, id := j.keeper, j.record.Source, j.record.Instance
	j.dismantle()
	j.record.Ended = true
	j.record.Exit = exit
	j.save()
	j.mu.Unlock()

	// The agent has been told, so none of this delays a replacement.
	err := k.withDisk(func() error {
		k.dir.removePipes(id)
		k.logs.Prune(time.Now())
		return durable.Sync(k.dir.record(source))
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		k.log.Warn("cannot sync an instance's exit", "instance", id, "error", err)
	}
	close(j.ended)
}

// save writes the record and tells the agent. If the disk refuses, the agent is told all the same.
func (j *job) save() {
	if err := j.keeper.dir.save(j.record, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		j.keeper.log.Warn("cannot write an instance's record", "instance", j.record.Instance, "error", err)
	}
	j.keeper.publish(j.record)
}

// forget drops the record of an instance that has ended.
func (k *keeper) forget(id string) {
	k.mu.Lock()
	record, j := k.records[id], k.jobs[id]
	if record.Ended {
		delete(k.jobs, id)
		delete(k.records, id)
	}
	k.mu.Unlock()
	if record.Ended {
		j.letNetworkGo()
		k.dir.removePipes(id)
		_ = os.Remove(k.dir.record(record.Source))
	}
}
