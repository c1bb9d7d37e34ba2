package lifecycle

import "github.com/belay-run/belay/internal/model"

// release is steps 3 and 4. It runs after fallBack, so an instance that has a fallback also has a ready
// replacement.
func (p *planner) release(s *slot, drains Drains, watch *Watch) {
	for i := range s.Retiring {
		if s.Retiring[i].Released || !p.drained(s.Retiring[i], drains, watch) {
			continue
		}
		s.edit()
		s.Retiring[i].Released, s.Retiring[i].Fallback = true, noRole
	}
}

// drained reports whether every live router has dropped an instance, and either has no request in flight
// to it or has had drain_timeout for them.
func (p *planner) drained(instance *model.Instance, drains Drains, watch *Watch) bool {
	if instance.CarriedAt == 0 {
		return true
	}
	if len(p.Routers.Behind(instance.UnroutedAt)) > 0 {
		watch.Routers = true
		return false
	}
	if len(p.Routers.BusyWith(instance.Id)) == 0 {
		return true
	}

	since, seen := drains[instance.UnroutedAt]
	if !seen {
		since = p.Now
	}
	deadline := since.Add(p.spec(instance.Revision).DrainTimeout.AsDuration())
	if !p.Now.Before(deadline) {
		return true
	}
	if watch.Drains == nil {
		watch.Drains = Drains{}
	}
	watch.Drains[instance.UnroutedAt], watch.Routers = since, true
	watch.wakeAt(deadline)
	return false
}
