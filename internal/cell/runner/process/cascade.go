package process

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// trapTimeout is how long the foreground command of a shell that traps the stop signal is taken for a job, which is
// left to finish.
const trapTimeout = 5 * time.Second

// cascade stops a tree from the top. A process is signalled once, when its parent has exited or is a shell that
// passes nothing on. So a worker decides for itself what becomes of the jobs that it has started.
type cascade struct {
	leader Identity
	signal syscall.Signal
	// trapDeadline is when trapTimeout ends.
	trapDeadline, killAt time.Time
	signalled            map[Identity]bool
	// resumed says that another process began this stop, and has signalled whatever is due in the first pass.
	resumed bool

	// awaited are the processes whose exits may make others due for a signal.
	awaited []Identity
	// polls says that one may also become due with no exit.
	polls bool
}

func newCascade(leader Identity, stop Stop) *cascade {
	timeout := min(trapTimeout, time.Until(stop.KillAt)/2)
	return &cascade{
		leader:       leader,
		signal:       stop.Signal,
		trapDeadline: time.Now().Add(timeout),
		killAt:       stop.KillAt,
		signalled:    map[Identity]bool{},
		resumed:      !stop.Terminate,
	}
}

// begin signals the leader, and reports whether the others must now wait for its exit.
func (c *cascade) begin() (waits bool) {
	leader := readSignalHandling(c.leader)
	c.signalOnce(c.leader, leader)
	c.resumed = c.resumed && (leader.shell || !c.leader.Alive())
	return !leader.shell
}

// follow returns when find finds nothing, or at killAt.
func (c *cascade) follow(find func() ([]procInfo, error)) {
	for time.Now().Before(c.killAt) {
		left, err := find()
		c.awaited = nil
		c.polls = err != nil
		if err == nil {
			if len(left) == 0 {
				return
			}
			c.signalDue(left)
			c.resumed = false
		}
		timeout := time.Until(c.killAt)
		if c.polls {
			timeout = min(timeout, time.Second/2)
		}
		awaitAny(c.awaited, timeout)
	}
}

func (c *cascade) signalDue(left []procInfo) {
	roots := rootsOf(left, c.leader, c.signalled)
	for _, proc := range roots {
		c.visit(proc, left)
	}
	if len(c.awaited) > 0 {
		return
	}
	for _, proc := range roots { // They all wait for each other's output.
		c.signalOnce(proc.Identity, readSignalHandling(proc.Identity))
		c.awaited = append(c.awaited, proc.Identity)
	}
}

// rootsOf picks the processes that no parent will stop: the leader, and after it the orphans. Those that have left its
// group, as daemons do, come last, since the others may need them until they are done.
func rootsOf(left []procInfo, leader Identity, signalled map[Identity]bool) []procInfo {
	present := map[int]bool{}
	for _, proc := range left {
		if proc.Identity == leader {
			return []procInfo{proc}
		}
		present[proc.PID] = true
	}
	orphans := slices.DeleteFunc(slices.Clone(left), func(proc procInfo) bool { return present[proc.parent] })
	first := slices.DeleteFunc(slices.Clone(orphans), func(proc procInfo) bool {
		return proc.group != leader.PID && !signalled[proc.Identity]
	})
	if len(first) > 0 {
		return first
	}
	return orphans
}

func (c *cascade) visit(proc procInfo, left []procInfo) {
	// The `tee` of `worker | tee log` must outlast the worker.
	if !c.signalled[proc.Identity] && readsFromAny(proc, left) {
		c.polls = true
		return
	}
	handling := readSignalHandling(proc.Identity)
	c.signalOnce(proc.Identity, handling)
	c.awaited = append(c.awaited, proc.Identity)
	if !handling.shell {
		return
	}
	c.polls = true // It may start another command.
	for _, child := range left {
		if child.parent == proc.PID && c.shouldSignalChild(proc, handling, child) {
			c.visit(child, left)
		}
	}
}

// shouldSignalChild reports whether a shell's child is to be signalled while the shell still runs.
func (c *cascade) shouldSignalChild(shell procInfo, handling signalHandling, child procInfo) bool {
	switch {
	case !handling.caught.has(c.signal):
		return true
	case !inForeground(child, shell):
		return false // The shell's trap can run, and it decides.
	case c.signal == unix.SIGINT && !handling.caught.has(unix.SIGTERM):
		// Shells catch this one with no trap, and wait for their command, as if a terminal had sent it to both.
		return true
	}
	// The trap cannot run until this command ends. It may be a job, which is meant to finish, or a server, which
	// never will. One that takes long and has a handler of its own is taken for a server.
	its := readSignalHandling(child.Identity)
	return !time.Now().Before(c.trapDeadline) && !its.shell && its.caught.has(c.signal)
}

func (c *cascade) signalOnce(id Identity, handling signalHandling) {
	if c.signalled[id] {
		return
	}
	c.signalled[id] = true
	if c.resumed { // Many programs take a second signal as an order to quit at once.
		return
	}
	signal := c.signal
	// The choice of signal was made for the app, and a command in the background even starts with SIGINT ignored.
	if (handling.shell || id != c.leader) && handling.ignores(signal) {
		signal = unix.SIGTERM
	}
	id.Signal(signal)
	id.Signal(unix.SIGCONT) // A suspended process could not act on it.
}

// awaitAny returns when one of some processes has ended, or after timeout.
func awaitAny(all []Identity, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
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
