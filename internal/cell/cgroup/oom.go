package cgroup

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/platform/wait"
)

// killTimeout is how long the kernel may take to pick and kill a process, once it has said that memory is short.
const killTimeout = 30 * time.Second

// OOMKilled reports whether the kernel has killed any of the group's processes for lack of memory.
func (g Group) OOMKilled() bool {
	file := "memory.oom_control"
	if g.V2 {
		file = "memory.events"
	}
	return g.counter(file, "oom_kill") > 0
}

// WatchOOM calls onKill once OOMKilled is true, until stop returns. Version 1 kills only one
// process, and leaves the rest to the caller. Version 2 kills them all, and needs no watch.
func (g Group) WatchOOM(onKill func()) (stop func(), _ error) {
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
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for count := make([]byte, 8); ; {
			if _, err := events.Read(count); err != nil {
				return
			}
			if g.awaitKill(ctx) {
				onKill()
				return
			}
		}
	})
	return func() {
		cancel()
		_ = events.Close()
		watcher.Wait()
	}, nil
}

// awaitKill reports whether a kill follows an event, which the kernel sends first. None does if the group was removed,
// or one above it ran out. Acting only after the kill lets whoever sees a process end learn the cause from OOMKilled.
func (g Group) awaitKill(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, killTimeout)
	defer cancel()
	return wait.Until(ctx, 250*time.Millisecond, g.OOMKilled)
}
