package router

import (
	"maps"
	"time"
)

// docs/reference/router.md explains these.
const (
	// refusalsToLeave is the most failed checks that the common balancers want by default.
	refusalsToLeave = 3
	// A checker has stopped if it is silent for three of its intervals, within these bounds. One that has
	// checked only once gets unknownInterval.
	minSilence      = 5 * time.Second
	maxSilence      = 3 * time.Minute
	unknownInterval = 12 * time.Second
	// minQuietTime is the shortest time without a request that counts as the end of the traffic.
	minQuietTime = time.Second
	// maxCheckers bounds the memory. Any beyond it are answered, but not waited for.
	maxCheckers = 1024
)

// checker is an address that checks /ready.
type checker struct {
	// checks are the times of its last few checks.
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
	return now.Sub(c.checks[len(c.checks)-1]) > min(max(3*c.interval(), minSilence), maxSilence)
}

// hasLeft reports whether it has been refused often enough, and a whole interval between two of its
// checks has passed without traffic.
func (c *checker) hasLeft(lastTraffic time.Time) bool {
	return c.refusals >= refusalsToLeave && c.checks[len(c.checks)-2].After(lastTraffic)
}

// balancers decides from the checks and the traffic when external load balancers have left a drained
// machine. It reads no clock.
type balancers struct {
	checkers map[string]*checker
	// drain is the ID of the machine's current drain, or zero. It began at since.
	drain uint64
	since time.Time
	// checked says that somebody was checking in this drain, and gone that they have all left.
	checked, gone bool
}

func (b *balancers) check(from string, now time.Time) {
	const remembered = 8
	c := b.checkers[from]
	if c == nil || c.stopped(now) && len(c.checks) > 1 {
		if len(b.checkers) >= maxCheckers {
			b.prune(now)
		}
		if len(b.checkers) >= maxCheckers {
			return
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
	b.drain = drain
	b.since = now
	b.checked = len(b.checkers) > 0
	b.gone = false
	for _, c := range b.checkers {
		c.refusals = 0
	}
}

// left reports whether a drain need not wait any more. Once it says so, it does until the next drain.
func (b *balancers) left(lastTraffic, now time.Time) bool {
	if b.drain != 0 && !b.gone {
		b.prune(now)
		quiet := now.Sub(lastTraffic) >= minQuietTime
		for _, c := range b.checkers {
			quiet = quiet && c.hasLeft(lastTraffic)
		}
		b.gone = !b.checked || quiet
	}
	return b.gone
}
