package control

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// checkGatedRoutes refuses to move requests that are being served to an app that may be without instances for as
// long as a release takes, and for good if that fails. Before has the apps as they were before the changes.
func checkGatedRoutes(s *state.Snapshot, before []*model.App, changes []Change) error {
	serves := TaskWorld(s).Serves
	var old routing
	for _, change := range changes {
		app := s.App(change.After.Name)
		if app.Gate == nil || app.Gated() && len(tasks.Releases(app)) == 0 || len(app.Routes) == 0 || serves(app.Name) {
			continue
		}
		if old.owners == nil {
			old = routingOf(before)
		}
		for _, route := range app.Routes {
			for _, served := range old.byDomain[route.Domain()] {
				request := model.Overlap(route, served)
				if request == nil || model.MatchRoute(request, old.has) != served.Text() ||
					model.MatchRoute(request, routed(s)) != route.Text() {
					continue
				}
				for _, from := range old.owners[served.Text()] {
					if serves(from) {
						return refusal.Conflict("%s cannot take the route %s from %s yet, "+
							"since it has no instance until a release has succeeded; apply it without the route first",
							app.Name, request.Text(), from)
					}
				}
			}
		}
	}
	return nil
}

// routing is the routes of some apps.
type routing struct {
	owners   map[string][]string
	byDomain map[string][]*model.Route
}

func routingOf(apps []*model.App) routing {
	r := routing{owners: map[string][]string{}, byDomain: map[string][]*model.Route{}}
	for _, app := range apps {
		for _, route := range app.Routes {
			r.owners[route.Text()] = append(r.owners[route.Text()], app.Name)
			r.byDomain[route.Domain()] = append(r.byDomain[route.Domain()], route)
		}
	}
	return r
}

func (r routing) has(route *model.Route) bool { return len(r.owners[route.Text()]) > 0 }

func routed(s *state.Snapshot) func(*model.Route) bool {
	return func(route *model.Route) bool {
		for range s.RouteOwners(route) {
			return true
		}
		return false
	}
}
