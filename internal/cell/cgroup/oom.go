package cgroup

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// killWithin is how long the kernel may take to pick and kill a process, once it has said that memory is short.
const killWithin = 30 * time.Second

// RanOut reports whether the kernel has killed any of the group's processes for want of memory.
func (g Group) RanOut() bool {
	if g.Dir == "" {
		return false
	}
	counts := g.words("memory.oom_control")
	if g.V2 {
		counts = g.words("memory.events")
	}
	at := slices.Index(counts, "oom_kill")
	return at >= 0 && at+1 < len(counts) && counts[at+1] != "0"
}

// Watch calls ranOut once RanOut is true, until stop returns. Version 1 kills only one
// process, and leaves the rest to the caller. Version 2 kills them all, and needs no watch.
func (g Group) Watch(ranOut func()) (stop func(), _ error) {
	if g.Dir == "" || g.V2 {
		return func() {}, nil
	}
	control, err := os.Open(g.file("memory.oom_control"))
	if err != nil {
		return nil, err
	}
	defer control.Close()
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, err
	}
	events := os.NewFile(uintptr(fd), "oom")
	if err := g.write("cgroup.event_control", fmt.Sprint(fd, control.Fd())); err != nil {
		_ = events.Close()
		return nil, err
	}
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for count := make([]byte, 8); ; {
			if _, err := events.Read(count); err != nil {
				return
			}
			if g.awaitKill(stopped) {
				ranOut()
				return
			}
		}
	})
	return func() {
		close(stopped)
		_ = events.Close()
		watcher.Wait()
	}, nil
}

// awaitKill reports whether a kill follows an event, which the kernel sends first. None does if the group was removed,
// or one above it ran out. Acting only after the kill lets whoever sees a process end learn the cause from RanOut.
func (g Group) awaitKill(stopped <-chan struct{}) bool {
	giveUp := time.After(killWithin)
	for pause := time.Millisecond; !g.RanOut(); pause = min(2*pause, 250*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-giveUp:
			return false
		case <-stopped:
			return false
		}
	}
	return true
}
