package router

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// This file chooses the instance for a request or a TCP connection.

// fullScan is the most targets that are all compared for every request.
const fullScan = 8

// choice is the table's answer to a request: a target, or why there is none.
type choice struct {
	// app is nil if no route matches.
	app *app
	// target has the request counted against it, until finish.
	target *target
	// reply is the response if there is no target and waiting does not help.
	reply *localReply
	// waitUntil is set if an instance is arriving.
	waitUntil time.Time
	// changed is closed when it is worth asking again.
	changed <-chan struct{}
}

// acquire matches a route, chooses a target and counts a request against it. The table cannot change in between.
func (t *table) acquire(host, path string, tried map[*target]rank) choice {
	t.mu.RLock()
	defer t.mu.RUnlock()
	d, refusal := t.routes.match(host, path)
	if d == nil {
		return choice{reply: refusal}
	}
	return t.chooseIn(d, tried)
}

// acquirePort is acquire for a TCP route.
func (t *table) acquirePort(r route, tried map[*target]rank) choice {
	t.mu.RLock()
	defer t.mu.RUnlock()
	d := t.routes.find(r)
	if d == nil {
		return choice{reply: unknownPort}
	}
	return t.chooseIn(d, tried)
}

func (t *table) chooseIn(d *destination, tried map[*target]rank) choice {
	if n := d.size(); n > 0 {
		if chosen := d.choose(n, tried); chosen != nil {
			return choice{app: chosen.port.app, target: chosen}
		}
		return choice{app: d.responsibleApp(), reply: unreachable, changed: d.watch()}
	}
	a := d.responsibleApp()
	c := choice{app: a, reply: notReady(a.spec.Reason), changed: d.watch()}
	switch since, lost := t.emptiedAt[d.route]; {
	case !lost:
	case d.ports[0].restarts():
		c.waitUntil = since.Add(t.limits.restartWait)
	case a.spec.Arriving:
		c.waitUntil = since.Add(t.limits.crashWait)
	}
	return c
}

// restarts reports whether the port waits for a planned restart, as opposed to one after a crash.
func (p *port) restarts() bool {
	if (&model.Route{Port: p.name}).ToMember() {
		return slices.Contains(p.app.spec.RestartingPorts, p.name)
	}
	return p.app.spec.Restarting
}

// finish ends a request that acquire counted.
//
// apply sets dropped and then reads inFlight, and this does the reverse, so at least one of the two
// sees that a dropped instance has become idle.
func (t *table) finish(i *instance) {
	if i.inFlight.Add(-1) > 0 || !i.dropped.Load() {
		return
	}
	t.mu.Lock()
	if t.busy[i.id] == i && i.inFlight.Load() == 0 {
		delete(t.busy, i.id)
	}
	t.mu.Unlock()
	t.requestConfirmation()
}

// rank ranks a target for one request. Lower is better.
type rank uint8

const (
	rankHealthy rank = iota
	// rankBrokeOff means that it took this request and gave no answer.
	rankBrokeOff
	// rankAvoided means that a dial for any request failed a moment ago.
	rankAvoided
	// rankRefused means that the dial for this request failed, which rules it out.
	rankRefused
)

// roundRobin serialises choices and numbers them, so that equal targets take turns.
type roundRobin struct {
	sync.Mutex
	turn uint64
}

// choose counts a request against the least loaded of the n targets. Equal ones take turns. Above fullScan targets, it
// compares only the next in turn with a random one, unless both have failed. It returns nil if all have refused.
func (d *destination) choose(n int, tried map[*target]rank) *target {
	shared := len(d.ports) > 1
	r := &d.roundRobin
	if !shared {
		r = &d.ports[0].roundRobin
	}
	r.Lock()
	defer r.Unlock()
	r.turn++
	next := int(r.turn % uint64(n))
	best := candidate{rank: rankRefused}
	consider := func(i int, t *target) {
		if shared {
			// A shared route keeps its own turns, or an app that has other routes too would always lose a tie.
			best.consider(t, uint64((i+n-next)%n), tried)
		} else {
			best.consider(t, t.lastTurn, tried)
		}
	}
	if n > fullScan {
		consider(next, d.target(next))
		for range fullScan {
			i := rand.IntN(n) //nolint:gosec // Balancing needs no secrecy.
			consider(i, d.target(i))
			if best.rank == rankHealthy {
				break
			}
		}
	}
	if best.rank != rankHealthy {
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
		best.target.lastTurn = r.turn
	}
	best.target.inFlight.Add(1)
	return best.target
}

type candidate struct {
	target *target
	rank   rank
	load   int64
	// order is lower for a target whose turn comes sooner.
	order uint64
}

// consider replaces c if t is better.
func (c *candidate) consider(t *target, order uint64, tried map[*target]rank) {
	next := candidate{target: t, rank: tried[t], load: t.inFlight.Load(), order: order}
	if until := t.avoidUntil.Load(); until != nil && time.Until(*until) > 0 {
		next.rank = max(next.rank, rankAvoided)
	}
	if next.rank != rankRefused && next.beats(*c) {
		*c = next
	}
}

func (c *candidate) beats(other candidate) bool {
	switch {
	case c.rank != other.rank:
		return c.rank < other.rank
	case c.load != other.load:
		return c.load < other.load
	default:
		return c.order < other.order
	}
}
