package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

// This file is the only place where a daemon tunes Go's garbage collector. By default Go collects whenever the heap
// has doubled, which for a busy process with a small heap is many times a second.

const (
	// gcInterval is the least time that should pass between two collections, as far as maxHeadroom allows.
	gcInterval = 500 * time.Millisecond
	// maxHeadroom is the most garbage that may gather beyond Go's default.
	maxHeadroom = 48 << 20
	// minHeap is the size that Go assumes for any smaller heap.
	minHeap = 4 << 20

	defaultGCPercent = 100
)

// tuneGC lets more garbage gather while the daemon is busy, until ctx ends. A user's GOGC is left alone.
func tuneGC(ctx context.Context, servesBBS bool) {
	if os.Getenv("GOGC") != "" {
		return
	}
	percentFor := gcPercent
	if servesBBS {
		percentFor = bbsGCPercent
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	for percent := defaultGCPercent; wait.For(ctx, gcInterval); {
		before := samples[0].Value.Uint64()
		metrics.Read(samples)
		next := percentFor(samples[1].Value.Uint64(), samples[0].Value.Uint64()-before)
		if next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

// gcPercent leaves room for as much as was just allocated. It moves in large steps, since each change stops the
// program briefly.
func gcPercent(live, allocated uint64) int {
	return defaultGCPercent * int(max(1, min(allocated, maxHeadroom)/max(live, minHeap)))
}

// bbsGCPercent adds that room to Go's default, so that a heap too large for gcPercent gains too. Diego's cells make a
// call for each instance, and those calls make much garbage.
func bbsGCPercent(live, allocated uint64) int {
	const step = 10
	extra := defaultGCPercent * min(allocated, maxHeadroom) / max(live, minHeap)
	return defaultGCPercent + int(extra/step*step)
}
