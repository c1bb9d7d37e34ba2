package router

import (
	"maps"
	"slices"
	"time"
)

// docs/reference/router.md explains these.
const (
	// refusalsToLeave is the most failed checks that the common balancers want by default.
	refusalsToLeave = 3
	// A checker has stopped if it is silent for three of its intervals, within these bounds. One that has
	// checked only once gets unknownInterval.
	leastSilence, mostSilence = 5 * time.Second, 3 * time.Minute
	unknownInterval           = 12 * time.Second
	// leastLull is the shortest time without a request that passes for the end of the traffic.
	leastLull = time.Second
	// mostCheckers bounds the memory. Any beyond it are answered, but not waited for.
	mostCheckers = 1024
)

// checker is an address from which /ready is asked.
type checker struct {
	// checks are the times of its last few.
	checks []time.Time
	// inherited is the interval that an earlier process saw, or zero.
	inherited time.Duration
	// refusals counts the 503s of this drain.
	refusals int
}

// interval is the longest of its recent pauses, since several checkers may share an address.
func (c *checker) interval() time.Duration {
	longest := c.inherited
	for i := 1; i < len(c.checks); i++ {
		longest = max(longest, c.checks[i].Sub(c.checks[i-1]))
	}
	if longest == 0 {
		return unknownInterval
	}
	return longest
}

func (c *checker) stopped(now time.Time) bool {
	return now.Sub(c.checks[len(c.checks)-1]) > min(max(3*c.interval(), leastSilence), mostSilence)
}

// convinced reports whether it has been refused often enough, and a whole interval between two of its
// checks has passed without traffic.
func (c *checker) convinced(lastTraffic time.Time) bool {
	return c.refusals >= refusalsToLeave && c.checks[len(c.checks)-2].After(lastTraffic)
}

// balancers decides from the checks and the traffic when outside load balancers have left a drained
// machine. It reads no clock.
type balancers struct {
	checkers map[string]*checker
	// drain names the one that the machine is in, or is zero. It began at since.
	drain uint64
	since time.Time
	// checked says that somebody was checking in this drain, and gone that they have all left.
	checked, gone bool
}

func (b *balancers) check(from string, now time.Time) {
	const remembered = 8
	c := b.checkers[from]
	if c == nil || c.stopped(now) && len(c.checks) > 1 {
		if len(b.checkers) >= mostCheckers {
			b.prune(now)
			if len(b.checkers) >= mostCheckers {
				return
			}
		}
		c = new(checker)
		b.checkers[from] = c
	}
	c.checks = append(c.checks[max(0, len(c.checks)-remembered+1):], now)
	if b.drain != 0 {
		c.refusals++
	}
}

func (b *balancers) prune(now time.Time) {
	maps.DeleteFunc(b.checkers, func(_ string, c *checker) bool { return c.stopped(now) })
}

func (b *balancers) setDrain(drain uint64, now time.Time) {
	if drain == b.drain {
		return
	}
	b.prune(now)
	b.drain, b.since, b.checked, b.gone = drain, now, len(b.checkers) > 0, false
	for _, c := range b.checkers {
		c.refusals = 0
	}
}

// left reports whether a drain need not wait any more. Once it says so, it does until the next drain.
func (b *balancers) left(lastTraffic, now time.Time) bool {
	if b.drain != 0 && !b.gone {
		b.prune(now)
		b.gone = !b.checked || now.Sub(lastTraffic) >= leastLull &&
			!slices.ContainsFunc(slices.Collect(maps.Values(b.checkers)), func(c *checker) bool {
				return !c.convinced(lastTraffic)
			})
	}
	return b.gone
}
