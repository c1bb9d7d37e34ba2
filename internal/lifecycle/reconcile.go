package lifecycle

import (
	"time"

	"github.com/belay-run/belay/internal/model"
)

// Drains remembers, for each commit that unrouted some of an app's instances, when every live router was
// first seen to have applied it. It is not stored, so drain timeouts start anew after an outage.
type Drains map[uint64]time.Time

// Watch says what, besides a change to the app, its slots or their cells, calls for the next Reconcile.
type Watch struct {
	// Wake is when a back-off or a drain timeout ends, or zero.
	Wake time.Time
	// Routers says that an instance awaits the routers' confirmation.
	Routers bool
	// Drains is to be passed to the next Reconcile.
	Drains Drains
}

func (w *Watch) wakeAt(t time.Time) {
	if w.Wake.IsZero() || t.Before(w.Wake) {
		w.Wake = t
	}
}

// Reconcile takes every step that is due in an app, given all of its slots. Applied to its own result, it
// plans nothing more.
func Reconcile(w World, app App, drains Drains) (Plan, Watch) {
	p := newPlanner(w, app)
	var watch Watch
	p.addMissingSlots()
	for _, s := range p.slots {
		if p.wanted(s) {
			p.tend(s, &watch)
		} else {
			p.retireAll(s)
		}
		p.release(s, drains, &watch)
		p.endHandover(s)
	}
	p.prove()
	p.beginHandovers()
	for _, s := range p.slots {
		p.followRoutes(s)
	}
	return p.finish(), watch
}

// tend applies the rules of one wanted slot. Each may give the next something to do, so the order matters.
func (p *planner) tend(s *slot, watch *Watch) {
	if s.Current == nil {
		p.succeed(s, nil)
	}
	p.suspectSilent(s)
	p.fallBack(s)
	p.restoreSuspect(s)
	p.takeBack(s)
	p.refresh(s)
	p.switchOver(s)
	p.endBackoff(s, watch)
	p.launch(s)
}

func (p *planner) addMissingSlots() {
	stored := p.slots
	p.slots = make([]*slot, 0, max(len(stored), int(p.app.Instances)))
	for index := range p.app.Instances {
		if len(stored) > 0 && stored[0].Index == index {
			p.slots, stored = append(p.slots, stored[0]), stored[1:]
		} else {
			p.slots = append(p.slots, &slot{Slot: &model.Slot{App: p.app.Name, Index: index}, edited: true})
		}
	}
	p.slots = append(p.slots, stored...)
}

// followRoutes notes on each instance what its app's routes mean for it.
func (p *planner) followRoutes(s *slot) {
	routed := len(p.app.Routes) > 0
	for _, role := range []model.Role{current, outgoing, suspect} {
		instance := *s.seat(role)
		if instance == nil {
			continue
		}
		enters := routed && instance.Ready && instance.CarriedAt == 0
		if !enters && instance.AwaitPort == routed {
			continue
		}
		s.edit()
		instance = *s.seat(role)
		instance.AwaitPort = routed
		if enters {
			instance.CarriedAt = p.Seq
		}
	}
}
