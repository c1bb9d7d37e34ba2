package metrics

import (
	"sync/atomic"
	"time"
)

const buckets = 12

// Scale is a histogram's upper bounds, and how many of them make the unit that Prometheus is given.
type Scale struct {
	bounds [buckets]int64
	unit   float64
}

var (
	// Seconds is the scale of Time. It counts microseconds, since a sum of nanoseconds would overflow on a busy router.
	Seconds = &Scale{[...]int64{1e3, 2500, 5e3, 1e4, 25e3, 5e4, 1e5, 25e4, 5e5, 1e6, 25e5, 1e7}, 1e6}
	// Counts is the scale of Count.
	Counts = &Scale{[...]int64{0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 16384}, 1}
)

// Histogram takes observations of one scale, without a lock or an allocation. The zero one is empty.
//
// A router has one for each app, and observes each request. prometheus.Histogram takes ten times the memory (1,152
// bytes against 112), and over twice the time for an observation.
type Histogram struct {
	counts [buckets + 1]atomic.Uint64
	sum    atomic.Int64
}

// Time observes a duration.
func (h *Histogram) Time(d time.Duration) { h.observe(Seconds, d.Microseconds()) }

// Count observes a number of things.
func (h *Histogram) Count(n int) { h.observe(Counts, int64(n)) }

func (h *Histogram) observe(scale *Scale, value int64) {
	i := 0
	for i < buckets && value > scale.bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.sum.Add(value)
}
