package router

import (
	"math/rand/v2"
	"time"
)

// fullScan is the most targets that are all compared for every request.
const fullScan = 8

// standing ranks a target for one request. Lower is better.
type standing uint8

const (
	sound standing = iota
	// brokeOff means that it took this request and gave no answer.
	brokeOff
	// avoided means that a dial for any request failed a moment ago.
	avoided
	// refused means that the dial for this request failed, which rules it out.
	refused
)

// choose counts a request against the least loaded target, and among equals against the one that has
// waited longest. In a large app it compares only the next in turn with one at random, unless both are
// in trouble. It gives nil if all have refused.
func (a *app) choose(tried map[*target]standing) *target {
	a.choosing.Lock()
	defer a.choosing.Unlock()
	a.turn++
	best := candidate{standing: refused}
	n := len(a.targets)
	if n > fullScan {
		best.consider(a.targets[a.turn%uint64(n)], tried)
		for range fullScan {
			best.consider(a.targets[rand.IntN(n)], tried) //nolint:gosec // Balancing needs no secrecy.
			if best.standing == sound {
				break
			}
		}
	}
	if best.standing != sound {
		for _, t := range a.targets {
			best.consider(t, tried)
		}
	}
	if best.target != nil {
		best.target.chosen = a.turn
		best.target.inFlight.Add(1)
	}
	return best.target
}

type candidate struct {
	target   *target
	standing standing
	load     int64
}

// consider replaces c if t is better.
func (c *candidate) consider(t *target, tried map[*target]standing) {
	next := candidate{target: t, standing: tried[t], load: t.inFlight.Load()}
	if until := t.avoidUntil.Load(); until != nil && time.Until(*until) > 0 {
		next.standing = max(next.standing, avoided)
	}
	if next.standing != refused && next.beats(*c) {
		*c = next
	}
}

func (c *candidate) beats(other candidate) bool {
	switch {
	case c.standing != other.standing:
		return c.standing < other.standing
	case c.load != other.load:
		return c.load < other.load
	default:
		return c.target.chosen < other.target.chosen
	}
}
