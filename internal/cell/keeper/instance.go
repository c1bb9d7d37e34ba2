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

// instance is an instance or a task that the keeper has a record of.
type instance struct {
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

func (k *keeper) newInstance(record Record) *instance {
	in := &instance{keeper: k, record: record, stops: make(chan process.Stop, 1), ended: make(chan struct{})}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.instances[record.Instance] = in
	return in
}

// start spawns an instance, unless it has a record or a log.
func (k *keeper) start(launch Launch) {
	if k.instance(launch.Instance) != nil {
		return
	}
	in := k.newInstance(Record{Settings: launch.Settings, Root: process.Root{Tag: process.NewTag()}, Boot: k.boot})
	if launch.Command.Path == "" {
		in.record.Leader = launch.Container.Init
	}
	in.mu.Lock() // A stop waits for the spawn.
	k.runBusy(func() {
		if k.logs.Has(launch.Source) {
			in.record.Interrupted = "it has run on this cell before"
			in.endLocked(nil)
			return
		}
		out := &capture{log: k.logs.Log(launch.Source)}
		out.log.SetOwner(launch.Owner)
		tree, err := in.spawn(launch.Command, out)
		if err != nil {
			in.record.Failure = err.Error()
			out.close()
			in.endLocked(nil)
			return
		}
		in.holdNetwork()
		in.record.Started = process.Uptime()
		if tree != nil {
			in.record.Root = tree.Root
		}
		in.save()
		in.mu.Unlock()
		in.supervise(tree, out)
	})
}

// spawn returns no tree for a container's first process, which the agent starts once it has the record.
func (in *instance) spawn(command process.Command, out *capture) (*process.Tree, error) {
	k, id := in.keeper, in.record.Instance
	if err := in.limit(); err != nil {
		return nil, fmt.Errorf("cannot enforce its memory_limit: %w", err)
	}
	// The marker is the file's name, so only its folder needs the sync. What it holds matters only until
	// the next boot.
	err := k.withDisk(func() error { return k.dir.save(in.record, os.O_CREATE|os.O_EXCL) })
	if err == nil {
		err = k.markers.Do(func() error { return durable.Sync(k.dir.records()) })
	}
	stdio := [3]*os.File{k.null}
	if err == nil && !in.record.IsInit() {
		err = k.withDisk(func() (err error) {
			stdio[1], stdio[2], err = Pipes(string(k.dir), id, command.User)
			return err
		})
		defer process.CloseAll(stdio[1:]...)
	}
	if err == nil {
		err = out.open(k.dir, in.record)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot prepare it in the cell's folder: %w", err)
	}
	if in.record.IsInit() {
		return nil, nil
	}
	options := process.Options{Tag: in.record.Tag, Stdio: stdio}
	if !in.record.HasContainer() {
		options.Group = in.record.Group
	}
	return k.reaper.Start(command, options)
}

// resume takes up a record that an earlier keeper left. It returns the instance if that is about to end.
func (k *keeper) resume(record Record) (ending *instance) {
	if record.Boot != k.boot {
		// Also if it had ended: a machine that shuts down signals everything.
		record.Interrupted = cmp.Or(record.Interrupted, "the machine rebooted")
		record.Ended = true
	}
	in := k.newInstance(record)
	if record.Ended {
		k.publish(record)
		close(in.ended)
		return nil
	}
	if record.Leader.PID == 0 {
		in.record.Interrupted = "its keeper died while starting it"
	} else if record.KillAt != 0 {
		// Many programs take a second SIGTERM as an order to quit at once.
		in.stops <- process.Stop{Signal: record.StopSignal, KillAt: time.Now().Add(record.KillAt - process.Uptime())}
	}
	k.publish(in.record)
	out := &capture{log: k.logs.Log(record.Source)}
	if err := out.open(k.dir, record); err != nil {
		k.log.Warn("cannot take up an instance's output", "instance", record.Instance, "error", err)
	}
	if !record.Leader.Alive() {
		ending = in
	}
	in.holdNetwork()
	var tree *process.Tree
	if !record.IsInit() {
		tree = k.reaper.Adopt(record.Root)
	}
	k.runBusy(func() { in.supervise(tree, out) })
	return ending
}

func (in *instance) getRecord() Record {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.record
}

func (in *instance) setStopTimeout(timeout time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.record.Ended && in.record.KillAt == 0 && in.record.StopTimeout != timeout {
		in.record.StopTimeout = timeout
		in.save()
	}
}

// stop records the deadline before the signal, so that the next keeper can keep it.
func (in *instance) stop(interrupted string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.record.Ended || in.record.KillAt != 0 {
		return
	}
	in.record.KillAt = process.Uptime() + in.record.StopTimeout
	in.record.Interrupted = cmp.Or(in.record.Interrupted, interrupted)
	in.save()
	in.stops <- process.StopWithin(in.record.StopSignal, in.record.StopTimeout)
}

// supervise waits for the end of a tree and records it. With no tree, it waits for the container's first process.
func (in *instance) supervise(tree *process.Tree, out *capture) {
	record := in.getRecord()
	oomKilled := in.watchMemory(record)
	var exit *process.Exit
	var killed bool
	if tree != nil {
		exit = tree.Wait(in.stops)
		killed = tree.Killed
	} else {
		killed = record.Container.Init.AwaitInit(in.stops, record.Container.StopSignal)
	}
	out.close()
	outOfMemory := oomKilled()
	in.mu.Lock()
	in.record.OOMKilled = outOfMemory
	in.record.Killed = killed
	in.endLocked(exit)
}

// endLocked records the end, and unlocks mu.
func (in *instance) endLocked(exit *process.Exit) {
	k, source, id := in.keeper, in.record.Source, in.record.Instance
	in.tearDown()
	in.record.Ended = true
	in.record.Exit = exit
	in.save()
	in.mu.Unlock()

	// The agent has been told, so none of this delays a replacement.
	err := k.withDisk(func() error {
		k.dir.removePipes(id)
		k.logs.Prune(time.Now())
		return durable.Sync(k.dir.record(source))
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		k.log.Warn("cannot sync an instance's exit", "instance", id, "error", err)
	}
	close(in.ended)
}

// save writes the record and tells the agent. If the disk refuses, the agent is told all the same.
func (in *instance) save() {
	if err := in.keeper.dir.save(in.record, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		in.keeper.log.Warn("cannot write an instance's record", "instance", in.record.Instance, "error", err)
	}
	in.keeper.publish(in.record)
}

// forget drops the record of an instance that has ended.
func (in *instance) forget() {
	k, record := in.keeper, in.getRecord()
	if !record.Ended {
		return
	}
	k.mu.Lock()
	delete(k.instances, record.Instance)
	k.mu.Unlock()
	_ = in.network.Close()
	k.dir.removePipes(record.Instance)
	_ = os.Remove(k.dir.record(record.Source))
}
