package router

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

// drain is when it begins. Times are in seconds.
const drain = 600

// checks say when each address asks.
type checks map[string]func(second int) bool

func TestWhenABalancerHasLeft(t *testing.T) {
	every := func(interval, from, until int) func(int) bool {
		return func(s int) bool { return from <= s && s <= until && (s-from)%interval == 0 }
	}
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
		{"only the process before an upgrade was checked",
			Checkers{"a": 10 * time.Second}, checks{"a": every(10, drain+5, 9999)}, drain, 25},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				equal(t, "the seconds that the drain waits",
					playDrain(t, test.known, test.checks, test.traffic), test.want)
			})
		})
	}
}

// playDrain returns how long a drain waits. With known, an upgrade comes just before it.
func playDrain(t *testing.T, known Checkers, checks checks, traffic int) int {
	h := NewHealth(nil, nil)
	h.setTable(0)
	for second := range 2 * drain {
		if second == drain {
			if known != nil {
				h = NewHealth(nil, known)
			}
			h.setTable(7)
		}
		for from, due := range checks {
			if due(second) {
				equal(t, "the check passes", h.check(from) == "", second < drain)
			}
		}
		if second <= traffic {
			h.beginRequest()
			h.endRequest()
		}
		if h.finishedDrain(defaultLimits().balancerWait, slog.New(slog.DiscardHandler)) == 7 {
			return second - drain
		}
		time.Sleep(time.Second)
	}
	return drain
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
			return h.finishedDrain(time.Hour, slog.New(slog.DiscardHandler))
		}
		h.setTable(7)
		equal(t, "the drain that it has left for", after(3), 7)
		h.setTable(9)
		equal(t, "the drain that it has left for", after(2), 0)
		h.beginRequest()
		equal(t, "the drain that it has left for", after(10), 0)
		h.endRequest()
		equal(t, "the drain that it has left for", after(2), 9)
	})
}
