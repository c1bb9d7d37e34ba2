package cgroup

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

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

// Watch calls ranOut if the group reaches its limit, until stop returns. Version 1 then kills only one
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
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for count := make([]byte, 8); ; {
			if _, err := events.Read(count); err != nil {
				return
			}
			// The event also comes when the group is removed, or one above it runs out.
			if g.nearLimit() {
				ranOut()
				return
			}
		}
	})
	return func() {
		_ = events.Close()
		watcher.Wait()
	}, nil
}

func (g Group) nearLimit() bool {
	var peak, limit int64
	for name, value := range map[string]*int64{"memory.max_usage_in_bytes": &peak, "memory.limit_in_bytes": &limit} {
		for _, word := range g.words(name) {
			_, _ = fmt.Sscan(word, value)
		}
	}
	return limit > 0 && peak >= limit-limit/16
}
