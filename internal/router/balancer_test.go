package router

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhenABalancerHasLeft(t *testing.T) {
	const drain = 600 // Times are in seconds.
	every := func(interval, from, until int) func(int) bool {
		return func(s int) bool { return from <= s && s <= until && (s-from)%interval == 0 }
	}
	type checks = map[string]func(int) bool
	for _, test := range []struct {
		name   string
		known  Checkers
		checks checks
		// traffic is when the last request ends, and want how long the drain waits.
		traffic, want int
	}{
		{"nobody checks", nil, nil, 9999, 0},
		{"the checks ended long ago", nil, checks{"a": every(2, 1, 300)}, 9999, 0},
		{"three refusals", nil, checks{"a": every(10, 5, 9999)}, drain, 25},
		{"a balancer that wants five", nil, checks{"a": every(10, 5, 9999)}, drain + 45, 65},
		{"the slowest of two", nil, checks{"a": every(2, 1, 9999), "b": every(30, 5, 9999)}, drain, 65},
		{"it stops checking what is down", nil, checks{"a": every(2, 1, drain+1)}, drain + 1, 8},
		{"it stops checking, but not sending", nil, checks{"a": every(2, 1, drain+1)}, drain + 20, 21},
		{"somebody looked once", nil, checks{"a": every(1, drain-30, drain-30)}, 0, 7},
		{"the traffic never stops", nil, checks{"a": every(2, 1, 9999)}, 9999, 180},
		{"only the process before an upgrade was checked", Checkers{"a": 10 * time.Second}, checks{"a": every(10, drain+5, 9999)}, drain, 25},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := NewHealth(nil, nil)
				h.load(0)
				for second := 0; second <= drain+test.want; second++ {
					if second == drain {
						if test.known != nil {
							h = NewHealth(nil, test.known)
						}
						h.load(7)
					}
					for from, due := range test.checks {
						if due(second) {
							equal(t, "the check passes", h.check(from) == "", second < drain)
						}
					}
					if second <= test.traffic {
						h.beginRequest()
						h.endRequest()
					}
					if left := h.leftFor(defaultLimits().balancer, slog.New(slog.DiscardHandler)) == 7; left != (second == drain+test.want) {
						t.Fatalf("%d s into the drain, it has left: %v", second-drain, left)
					}
					time.Sleep(time.Second)
				}
			})
		})
	}
}

func TestEachDrainWaitsAfreshAndForRequestsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHealth(nil, nil)
		equal(t, "the answer without a table", h.check("a"), "the router has no routes yet")
		after := func(checks int) uint64 {
			for range checks {
				time.Sleep(time.Second)
				h.check("a")
			}
			return h.leftFor(time.Hour, slog.New(slog.DiscardHandler))
		}
		h.load(7)
		equal(t, "the drain that it has left for", after(3), 7)
		h.load(9)
		equal(t, "the drain that it has left for", after(2), 0)
		h.beginRequest()
		equal(t, "the drain that it has left for", after(10), 0)
		h.endRequest()
		equal(t, "the drain that it has left for", after(2), 9)
	})
}
