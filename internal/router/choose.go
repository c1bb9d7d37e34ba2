package router

import (
	"math/rand/v2"
	"sync"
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

// rota makes choices one at a time, and numbers them.
type rota struct {
	sync.Mutex
	turn uint64
}

// choose counts a request against the least loaded of the n targets, and equals take turns. Of many it
// compares only the next in turn with one at random, unless both are in trouble. It gives nil if all have
// refused.
func (d *destination) choose(n int, tried map[*target]standing) *target {
	shared, r := len(d.ports) > 1, &d.rota
	if !shared {
		r = &d.ports[0].rota
	}
	r.Lock()
	defer r.Unlock()
	r.turn++
	next, best := int(r.turn%uint64(n)), candidate{standing: refused}
	consider := func(i int, t *target) {
		if shared {
			// It keeps turns of its own, or an app that has other routes too would always lose a tie.
			best.consider(t, uint64((i+n-next)%n), tried)
		} else {
			best.consider(t, t.chosen, tried)
		}
	}
	if n > fullScan {
		consider(next, d.target(next))
		for range fullScan {
			i := rand.IntN(n) //nolint:gosec // Balancing needs no secrecy.
			consider(i, d.target(i))
			if best.standing == sound {
				break
			}
		}
	}
	if best.standing != sound {
		i := 0
		for _, p := range d.ports {
			for _, t := range p.targets {
				consider(i, t)
				i++
			}
		}
	}
	if best.target == nil {
		return nil
	}
	if !shared {
		best.target.chosen = r.turn
	}
	best.target.inFlight.Add(1)
	return best.target
}

type candidate struct {
	target   *target
	standing standing
	load     int64
	// place is lower for a target whose turn comes sooner.
	place uint64
}

// consider replaces c if t is better.
func (c *candidate) consider(t *target, place uint64, tried map[*target]standing) {
	next := candidate{target: t, standing: tried[t], load: t.inFlight.Load(), place: place}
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
		return c.place < other.place
	}
}
