package lifecycle

import (
	"fmt"

	"github.com/belay-run/belay/internal/core/model"
)

// release is steps 3 and 4. It runs after fallBack, so an instance that has a fallback also has a ready
// replacement.
func (p *planner) release(s *slot) {
	for i := range s.Retiring {
		if s.Retiring[i].Released {
			continue
		}
		// Both are asked, so that their times run side by side.
		if drained, lingered := p.drained(s.Retiring[i]), p.lingered(s.Retiring[i]); !drained || !lingered {
			continue
		}
		s.edit()
		s.Retiring[i].Released, s.Retiring[i].Fallback = true, noRole
	}
}

// drained reports whether every live router has dropped an instance, and either has no request in flight
// to it or has had drain_timeout for them.
func (p *planner) drained(instance *model.Instance) bool {
	if instance.CarriedAt == 0 {
		return true
	}
	//mutant:ignore-routers
	if len(p.Routers.Behind(instance.UnroutedAt, p.app.Name)) > 0 {
		p.watch.Routers = true
		return false
	}
	//mutant:ignore-requests
	if len(p.Routers.BusyWith(instance.Id)) == 0 ||
		p.lasted(fmt.Sprint("draining ", instance.Id, " ", instance.UnroutedAt),
			p.spec(instance.Revision).DrainTimeout.AsDuration()) {
		return true
	}
	p.watch.Routers = true
	return false
}

// lingered reports whether routers that cannot confirm have had their time to drop an instance.
func (p *planner) lingered(instance *model.Instance) bool {
	return !p.app.Guest || instance.ReadyAt == nil ||
		p.lasted(fmt.Sprint("lingering ", instance.Id, " ", instance.UnroutedAt), p.GuestDelay)
}
