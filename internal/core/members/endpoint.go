package members

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// portRetryDelay is how soon an app looks again for a port that another app's endpoint may have given up.
const portRetryDelay = 10 * time.Second

func forMembers(e *model.Endpoint) bool {
	return e.Kind == model.EndpointKind_ENDPOINT_KIND_MEMBER || e.Kind == model.EndpointKind_ENDPOINT_KIND_HEADLESS
}

// EndpointWanted reports whether an app's spec asks for one of its members' endpoints. The count plays no part,
// so that scaling down removes none.
func EndpointWanted(app *model.App, spec *model.Spec, e *model.Endpoint) bool {
	return !app.Deleted && e.Set() == spec.Advertised(app.Name, e.Index).Set()
}

// EndpointUsers names the slots that use one of the members' endpoints. An instance uses the whole set that it was
// created with, its peers' endpoints too, until its exit is confirmed.
func EndpointUsers(app lifecycle.App, spec func(revision int32) *model.Spec, e *model.Endpoint) (names []string) {
	for _, s := range app.Slots {
		for _, instance := range s.Instances() {
			if e.Set() == spec(instance.Revision).Advertised(app.Name, s.Index).Set() {
				names = append(names, s.Name())
				break
			}
		}
	}
	return names
}

// reconcileEndpoints creates the endpoints that are wanted or advertised, and removes those that are neither
// wanted nor used.
func (p *planner) reconcileEndpoints(newPort func() int32) {
	exists := map[string]bool{}
	used := map[model.EndpointSet]bool{}
	for _, e := range p.stored.Endpoints {
		exists[e.Name] = forMembers(e)
	}
	need := func(e *model.Endpoint) {
		used[e.Set()] = true
		if exists[e.Name] {
			return
		}
		if e.Kind == model.EndpointKind_ENDPOINT_KIND_MEMBER {
			e.Port = newPort()
			if e.Port == 0 {
				p.WakeAt(p.Now.Add(portRetryDelay))
				return
			}
		}
		exists[e.Name] = true
		p.plan.NewEndpoints = append(p.plan.NewEndpoints, e)
	}
	for _, s := range p.slots {
		if !p.extra(s) {
			need(p.goalSpec.Advertised(p.App.Name, s.Index))
		}
		for _, instance := range s.Instances() {
			need(p.SpecOf(instance.Revision).Advertised(p.App.Name, s.Index))
		}
	}
	for _, e := range p.stored.Endpoints {
		//mutant:drop-used-endpoint
		inUse := used[e.Set()]
		if forMembers(e) && !inUse && (p.inactive || !EndpointWanted(p.App, p.goalSpec, e)) {
			p.plan.OldEndpoints = append(p.plan.OldEndpoints, e)
		}
	}
}

// hasEndpoint reports whether the endpoint exists that a slot's current instance is to advertise.
func (p *planner) hasEndpoint(s *model.Slot) bool {
	name := p.SpecOf(s.Current.Revision).Advertised(p.App.Name, s.Index).Name
	return slices.ContainsFunc(p.stored.Endpoints, func(e *model.Endpoint) bool {
		return forMembers(e) && e.Name == name
	})
}
