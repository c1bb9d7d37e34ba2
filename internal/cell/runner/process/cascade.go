package process

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// trapPatience is how long the foreground command of a shell that traps the stop signal is taken for a job, which is
// left to finish.
const trapPatience = 5 * time.Second

// cascade stops a tree from the top. A process is signalled once, when its parent has exited or is a shell that
// passes nothing on. So a worker decides for itself what becomes of the jobs that it has started.
type cascade struct {
	leader Identity
	signal syscall.Signal
	// impatientAt is when trapPatience ends.
	impatientAt, killAt time.Time
	told                map[Identity]bool
	// resumed says that another process began this stop, and has signalled whatever is due in the first pass.
	resumed bool

	// awaited are the processes whose exits may make others due for a signal.
	awaited []Identity
	// polls says that one may also become due with no exit.
	polls bool
}

func newCascade(leader Identity, stop Stop) *cascade {
	patience := min(trapPatience, time.Until(stop.KillAt)/2)
	return &cascade{
		leader:      leader,
		signal:      stop.Signal,
		impatientAt: time.Now().Add(patience),
		killAt:      stop.KillAt,
		told:        map[Identity]bool{},
		resumed:     !stop.Terminate,
	}
}

// begin signals the leader, and reports whether the others must now wait for its exit.
func (c *cascade) begin() (waits bool) {
	leader := readManner(c.leader)
	c.tell(c.leader, leader)
	c.resumed = c.resumed && (leader.shell || !c.leader.Alive())
	return !leader.shell
}

// follow returns when find finds nothing, or at killAt.
func (c *cascade) follow(find func() ([]entry, error)) {
	for time.Now().Before(c.killAt) {
		left, err := find()
		c.awaited = nil
		c.polls = err != nil
		if err == nil {
			if len(left) == 0 {
				return
			}
			c.look(left)
			c.resumed = false
		}
		patience := time.Until(c.killAt)
		if c.polls {
			patience = min(patience, time.Second/2)
		}
		awaitAny(c.awaited, patience)
	}
}

func (c *cascade) look(left []entry) {
	tops := topsOf(left, c.leader, c.told)
	for _, e := range tops {
		c.visit(e, left)
	}
	if len(c.awaited) > 0 {
		return
	}
	for _, e := range tops { // They all wait for each other's output.
		c.tell(e.Identity, readManner(e.Identity))
		c.awaited = append(c.awaited, e.Identity)
	}
}

// topsOf picks the processes that no parent will stop: the leader, and after it the orphans. Those that have left its
// group, as daemons do, come last, since the others may need them until they are done.
func topsOf(left []entry, leader Identity, told map[Identity]bool) []entry {
	present := map[int]bool{}
	for _, e := range left {
		if e.Identity == leader {
			return []entry{e}
		}
		present[e.PID] = true
	}
	orphans := slices.DeleteFunc(slices.Clone(left), func(e entry) bool { return present[e.parent] })
	first := slices.DeleteFunc(slices.Clone(orphans), func(e entry) bool {
		return e.group != leader.PID && !told[e.Identity]
	})
	if len(first) > 0 {
		return first
	}
	return orphans
}

func (c *cascade) visit(e entry, left []entry) {
	// The `tee` of `worker | tee log` must outlast the worker.
	if !c.told[e.Identity] && readsFromAny(e, left) {
		c.polls = true
		return
	}
	m := readManner(e.Identity)
	c.tell(e.Identity, m)
	c.awaited = append(c.awaited, e.Identity)
	if !m.shell {
		return
	}
	c.polls = true // It may start another command.
	for _, child := range left {
		if child.parent == e.PID && c.passesBy(e, m, child) {
			c.visit(child, left)
		}
	}
}

// passesBy reports whether a shell's child is to be signalled while the shell still runs.
func (c *cascade) passesBy(shell entry, m manner, child entry) bool {
	switch {
	case !m.caught.has(c.signal):
		return true
	case !inForeground(child, shell):
		return false // The shell's trap can run, and it decides.
	case c.signal == unix.SIGINT && !m.caught.has(unix.SIGTERM):
		// Shells catch this one with no trap, and wait for their command, as if a terminal had sent it to both.
		return true
	}
	// The trap cannot run until this command ends. It may be a job, which is meant to finish, or a server, which
	// never will. One that takes long and has a handler of its own is taken for a server.
	its := readManner(child.Identity)
	return !time.Now().Before(c.impatientAt) && !its.shell && its.caught.has(c.signal)
}

func (c *cascade) tell(id Identity, m manner) {
	if c.told[id] {
		return
	}
	c.told[id] = true
	if c.resumed { // Many programs take a second signal as an order to quit at once.
		return
	}
	signal := c.signal
	// The choice of signal was made for the app, and a command in the background even starts with SIGINT ignored.
	if (m.shell || id != c.leader) && m.unmovedBy(signal) {
		signal = unix.SIGTERM
	}
	id.Signal(signal)
	id.Signal(unix.SIGCONT) // A suspended process could not act on it.
}

// awaitAny returns when one of some processes has ended, or after patience.
func awaitAny(all []Identity, patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var watchers sync.WaitGroup
	for _, id := range all {
		watchers.Go(func() {
			_ = id.AwaitExit(ctx)
			cancel()
		})
	}
	<-ctx.Done()
	watchers.Wait()
}
