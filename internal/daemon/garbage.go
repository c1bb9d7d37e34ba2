package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// collectEvery is the least time that should pass between two collections, as far as spareHeap allows.
	collectEvery = 500 * time.Millisecond
	spareHeap    = 48 << 20

	defaultGCPercent = 100
)

// paceCollector lets more garbage gather while the daemon is busy, until ctx ends. By default Go collects whenever the
// heap has doubled, which for a loaded router's small heap is many times a second. A user's GOGC is left alone.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	for percent := defaultGCPercent; wait.For(ctx, collectEvery); {
		before := samples[0].Value.Uint64()
		metrics.Read(samples)
		if next := gcPercent(samples[1].Value.Uint64(), samples[0].Value.Uint64()-before); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

// gcPercent leaves room for as much as was just allocated. It moves in large steps, since each stops the program
// briefly.
func gcPercent(live, allocated uint64) int {
	const leastHeap = 4 << 20 // Go takes a smaller one for this.
	return defaultGCPercent * int(max(1, min(allocated, spareHeap)/max(live, leastHeap)))
}
