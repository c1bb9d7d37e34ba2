package process

import (
	"bytes"
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// AwaitInit is Tree.Wait for a container's first process, which takes all the others with it. A Stop
// that has no Signal sends groupSignal to its process group. It leaves the exit to whoever started the container,
// and reports whether the process outlasted the time that its stop allowed.
func (id Identity) AwaitInit(stops <-chan Stop, groupSignal syscall.Signal) (killed bool) {
	exited, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_ = id.AwaitExit(exited)
	}()
	var stop Stop
	select {
	case stop = <-stops:
	case <-exited.Done():
		return false
	}
	if stop.Signal != 0 {
		killed = id.cascadeInit(stop) && id.Alive()
		id.KillInit()
		return killed
	}
	if stop.Terminate && id.Alive() {
		_ = unix.Kill(-id.PID, groupSignal)
		_ = unix.Kill(-id.PID, unix.SIGCONT)
		if id.lacksHandler(groupSignal) && id.childless() { // There is nothing to wait for.
			stop.KillAt = time.Time{}
		}
	}
	if !closedBy(exited.Done(), stop.KillAt) {
		killed = !stop.KillAt.IsZero() && id.Alive()
		id.KillInit()
	}
	return killed
}

// KillInit ends a container, and returns once all its processes have gone.
func (id Identity) KillInit() {
	id.Signal(unix.SIGKILL)
	_ = id.AwaitExit(context.Background())
}

// cascadeInit returns once there is nothing to wait for, or at the stop's KillAt. It reports whether the time ran out.
func (id Identity) cascadeInit(stop Stop) (late bool) {
	c := newCascade(id, stop)
	// Linux spares a container's first process a signal that it has no handler for, and its exit would kill the
	// others. So in place of dying it is suspended, and its children are treated as orphans.
	handling := readSignalHandling(id)
	suspended := handling.shell && !handling.caught.has(stop.Signal) || id.lacksHandler(stop.Signal)
	if suspended {
		id.Signal(unix.SIGSTOP)
	} else if c.begin() {
		return !id.ExitsWithin(time.Until(stop.KillAt))
	}
	c.follow(func() ([]procInfo, error) {
		left, err := Root{Leader: id}.processes()
		return slices.DeleteFunc(left, func(proc procInfo) bool { return suspended && proc.Identity == id }), err
	})
	return !time.Now().Before(stop.KillAt)
}

// lacksHandler reports whether a process has no handler for a signal. Linux does not deliver such a signal to a
// container's first process.
func (id Identity) lacksHandler(signal syscall.Signal) bool {
	dirs, err := threadDirs(id.PID)
	return err == nil && !slices.ContainsFunc(dirs, func(dir string) bool {
		status, _ := os.ReadFile(dir + "status")
		// A thread that waits for a signal shows it as unblocked meanwhile.
		place, _ := os.ReadFile(dir + "wchan")
		return handles(status, signal) || bytes.Contains(place, []byte("sigtimedwait"))
	})
}

func (id Identity) childless() bool {
	children, err := childrenOf(id.PID)
	return err == nil && len(children) == 0
}

// handles reads from a thread's status whether it catches, blocks or ignores a signal. In doubt it does.
func handles(status []byte, signal syscall.Signal) bool {
	for _, name := range []string{"SigCgt", "SigBlk", "SigIgn"} {
		if set, err := parseSignalSet(status, name); err != nil || set.has(signal) {
			return true
		}
	}
	return false
}
