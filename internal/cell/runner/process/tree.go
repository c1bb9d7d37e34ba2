package process

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/platform/wait"
)

// Tree is a leader and everything that it started.
type Tree struct {
	Root
	reaper *Reaper
	child  bool
	// inContainer says that it runs in a container, whose first process gets its orphans.
	inContainer bool
	exited      chan struct{}
	exit        *Exit // Guarded by reaper.mu. Only a child has one.
	// Killed says, once it has been waited for, that some of it outlasted the time that its stop allowed.
	Killed bool
}

// Exit is how a leader ended.
type Exit struct {
	// Code is 128 plus the signal's number after a death by a signal.
	Code   int `json:"code"`
	Signal int `json:"signal,omitzero"`
}

// ExitOfCode is the exit that a container's runtime gives as a single number.
func ExitOfCode(code int) *Exit {
	if signal := code - 128; signal > 0 && unix.SignalName(syscall.Signal(signal)) != "" {
		return &Exit{Code: code, Signal: signal}
	}
	return &Exit{Code: code}
}

func exitOf(status unix.WaitStatus) *Exit {
	if status.Signaled() {
		return &Exit{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}
	}
	return &Exit{Code: status.ExitStatus()}
}

func (e Exit) String() string {
	if e.Signal == 0 {
		return fmt.Sprintf("exited with code %d", e.Code)
	}
	if name := unix.SignalName(syscall.Signal(e.Signal)); name != "" {
		return "was killed by " + name
	}
	return fmt.Sprintf("was killed by signal %d", e.Signal)
}

// Stop asks for a tree to end. The zero Stop kills it at once.
type Stop struct {
	// Terminate sends the first signal. Without it, that has been sent already.
	Terminate bool
	// Signal goes to the leader, and to the others as their parents exit. If it is zero, the leader's whole process
	// group gets SIGTERM instead.
	Signal syscall.Signal
	// KillAt is when whatever remains gets SIGKILL.
	KillAt time.Time
}

// Now returns a channel that delivers this stop at once.
func (s Stop) Now() <-chan Stop {
	stops := make(chan Stop, 1)
	stops <- s
	return stops
}

// StopWhen returns a channel that asks for a stop when ctx ends. The function that it returns cancels that.
func StopWhen(ctx context.Context, signal syscall.Signal, timeout time.Duration) (<-chan Stop, func() bool) {
	stops := make(chan Stop, 1)
	return stops, context.AfterFunc(ctx, func() { stops <- StopWithin(signal, timeout) })
}

// StopWithin is a stop that sends a signal, and SIGKILL after timeout.
func StopWithin(signal syscall.Signal, timeout time.Duration) Stop {
	return Stop{Terminate: true, Signal: signal, KillAt: time.Now().Add(timeout)}
}

// Wait returns once the whole tree has gone, with the leader's exit unless the tree was adopted. It acts on
// the first Stop. If the leader ends with none, the rest is killed at once.
func (t *Tree) Wait(stops <-chan Stop) *Exit {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	if !t.child {
		watcher.Go(func() {
			_ = t.Leader.AwaitExit(context.Background())
			close(t.exited)
		})
	}

	var stop Stop
	select {
	case stop = <-stops:
	case <-t.exited:
		select {
		case stop = <-stops:
		default:
		}
	}
	if stop.Signal != 0 {
		t.cascade(stop)
	} else if stop.Terminate {
		t.signalGroup(unix.SIGTERM)
		t.signalGroup(unix.SIGCONT) // A suspended process could not act on it.
	}
	if !closedBy(t.exited, stop.KillAt) {
		t.Killed = !stop.KillAt.IsZero() && t.Leader.Alive()
		t.signalGroup(unix.SIGKILL)
		<-t.exited
	}
	if terminateAll(t.processes, t.Leader.PID, stop.KillAt) && !stop.KillAt.IsZero() {
		t.Killed = true
	}
	t.reaper.remove(t)
	return t.exit
}

// cascade returns once the tree has gone, or at the stop's KillAt.
func (t *Tree) cascade(stop Stop) {
	c := newCascade(t.Leader, stop)
	if c.begin() { // This spares the usual stop a reading of all of /proc.
		closedBy(t.exited, stop.KillAt)
	}
	c.follow(t.processes)
}

// Detached waits for the leader of a tree that this process started, and reports whether it exited 0 before
// ctx ended. What it left behind then runs on until StopDetached. Otherwise the tree is still to be waited for.
func (t *Tree) Detached(ctx context.Context) bool {
	return wait.On(ctx, t.exited) && t.exit.Code == 0 && ctx.Err() == nil
}

// StopDetached gives what is left of a detached tree SIGTERM, and SIGKILL at killAt. It returns once all has gone.
func (t *Tree) StopDetached(killAt time.Time) {
	const noGroup = -1
	t.Killed = terminateAll(t.processes, noGroup, killAt)
	t.reaper.remove(t)
}

func (t *Tree) processes() ([]procInfo, error) { return t.reaper.processes(t) }

func (t *Tree) signalGroup(signal syscall.Signal) {
	t.reaper.mu.Lock()
	defer t.reaper.mu.Unlock()
	// A leader cannot leave its group, so the number is ours for as long as the leader holds its PID.
	held := t.child && t.exit == nil
	if !t.child {
		now, err := Identify(t.Leader.PID)
		held = err == nil && now == t.Leader
	}
	if held {
		_ = unix.Kill(-t.Leader.PID, signal)
	}
}

// Kill ends a tree whose reaper has died, and returns once it has gone.
func (r Root) Kill() { terminateAll(r.processes, r.Leader.PID, time.Time{}) }

// processes finds a tree's live processes without the help of its reaper.
func (r Root) processes() ([]procInfo, error) {
	table, err := readTable()
	return treeProcesses(table, r, -1, nil), err
}

// closedBy waits for a channel until a deadline, and reports whether it was closed in time.
func closedBy(done <-chan struct{}, deadline time.Time) bool {
	select {
	case <-done:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}

// terminateAll returns once find finds nothing, and reports whether that took SIGKILL. The group has until killAt,
// since a shell dies of SIGTERM while its child is still finishing. Processes outside the group get their SIGTERM when
// it is empty: until then, whoever started them may be stopping them in an order of its own.
func terminateAll(find func() ([]procInfo, error), group int, killAt time.Time) (killed bool) {
	const retryInterval = time.Second
	for terminated := false; ; {
		left, err := find()
		if err != nil {
			<-time.After(retryInterval)
			continue
		}
		if len(left) == 0 {
			return killed
		}
		awaited := slices.IndexFunc(left, func(proc procInfo) bool { return proc.group == group })
		timeout := time.Until(killAt)
		switch {
		case timeout <= 0:
			timeout = retryInterval
			killed = true
			for _, proc := range left {
				proc.Signal(unix.SIGKILL)
			}
		case awaited < 0 && !terminated:
			terminated = true
			for _, proc := range left {
				proc.Signal(unix.SIGTERM)
			}
		}
		left[max(awaited, 0)].ExitsWithin(timeout)
	}
}
