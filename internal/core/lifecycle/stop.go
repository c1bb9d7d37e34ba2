package lifecycle

import (
	"fmt"

	"github.com/belay-run/belay/internal/core/model"
)

// allowStop is steps 3 and 4. It runs after fallBack, so an instance that has a fallback also has a ready
// replacement.
func (p *planner) allowStop(s *slot) {
	for i := range s.Retiring {
		if s.Retiring[i].Released {
			continue
		}
		// Both are called, so that their timers run side by side.
		drained := p.Drained(s.Retiring[i])
		delayed := p.guestDelayElapsed(s.Retiring[i])
		if !drained || !delayed {
			continue
		}
		s.edit()
		s.Retiring[i].Released = true
		s.Retiring[i].Fallback = noRole
	}
}

// Drained reports whether every live router has dropped an instance, and either has no request in flight
// to it or has had drain_timeout for them.
func (p *Pass) Drained(instance *model.Instance) bool {
	if instance.CarriedAt == 0 {
		return true
	}
	//mutant:ignore-routers
	if len(p.Routers.Behind(instance.UnroutedAt, p.App.Name)) > 0 {
		p.Watch.Routers = true
		return false
	}
	timeout := p.SpecOf(instance.Revision).GetDrainTimeout().AsDuration()
	//mutant:ignore-requests
	if len(p.Routers.BusyWith(instance.Id)) == 0 || p.Elapsed(unroutedTimer("draining", instance), timeout) {
		return true
	}
	p.Watch.Routers = true
	return false
}

// guestDelayElapsed reports whether routers that cannot confirm have had their time to drop an instance.
func (p *planner) guestDelayElapsed(instance *model.Instance) bool {
	return !p.App.Guest || instance.ReadyAt == nil || p.Elapsed(unroutedTimer("guest delay", instance), p.GuestDelay)
}

// unroutedTimer names a timer that starts anew each time that an instance is unrouted.
func unroutedTimer(what string, instance *model.Instance) string {
	return fmt.Sprint(what, " ", instance.Id, " ", instance.UnroutedAt)
}
