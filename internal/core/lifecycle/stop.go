package lifecycle

import (
	"fmt"

	"github.com/belay-run/belay/internal/core/model"
)

// allowStop is steps 3 and 4. It runs after fallBack, so an instance that has a fallback also has a ready
// replacement.
func (p *planner) allowStop(s *slot) {
	for i, instance := range s.Retiring {
		if instance.Released {
			continue
		}
		// A guest's own routers cannot confirm, so they get some time. That timer and the drain's run side by side.
		delayed := p.App.Guest && instance.ReadyAt != nil &&
			!p.Elapsed(unroutedTimer("guest delay", instance), p.GuestDelay)
		if !p.Drained(instance) || delayed {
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

// unroutedTimer names a timer that starts anew each time that an instance is unrouted.
func unroutedTimer(what string, instance *model.Instance) string {
	return fmt.Sprint(what, " ", instance.Id, " ", instance.UnroutedAt)
}
