package rollout

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
)

// CheckMovedRoutes refuses to move requests that are being served to an app that has no instances for as long as
// a release takes, and for good if that fails. Before has every app as it was before some were applied.
func CheckMovedRoutes(s State, before []*model.App, applied []string) error {
	serves := func(app string) bool { return tasks.Serves(s, app) }
	routedNow := func(route *model.Route) bool { return len(slices.Collect(s.RouteOwners(route))) > 0 }
	var old routing
	for _, name := range applied {
		app := s.App(name)
		needsRelease := app.Gate.GetFailed() || len(Releases(app)) > 0
		if !needsRelease || len(app.Routes) == 0 || serves(name) {
			continue
		}
		if old.owners == nil {
			old = routingOf(before)
		}
		for _, route := range app.Routes {
			for _, served := range old.byDomain[route.Domain()] {
				request := model.Overlap(route, served)
				moves := request != nil && model.MatchRoute(request, old.has) == served.Text() &&
					model.MatchRoute(request, routedNow) == route.Text()
				if !moves {
					continue
				}
				owners := old.owners[served.Text()]
				if at := slices.IndexFunc(owners, serves); at >= 0 {
					return refusal.Conflict("%s cannot take the route %s from %s yet, "+
						"since it has no instance until a release has succeeded; apply it without the route first",
						name, request.Text(), owners[at])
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
