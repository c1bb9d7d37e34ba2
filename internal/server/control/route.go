package control

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// OwnRoutes leaves out of some routes those that lead to single members.
func OwnRoutes(routes []*model.Route) []*model.Route {
	return slices.DeleteFunc(slices.Clone(routes), (*model.Route).ToMember)
}

// setRoutes gives an app, which the caller has yet to store, its own routes and those that its revision and
// its count give its members.
func setRoutes(s *state.Snapshot, app *model.App, own []*model.Route) {
	app.Routes = slices.Concat(own,
		s.Revision(app.Name, app.Revision).Spec.MemberRoutes(app.Name, app.AppliedInstances()))
	// Behind a gate, members still advertise the names of the revision before.
	for _, route := range s.Revision(app.Name, app.Gate.GetMeanwhile()).GetSpec().MemberRoutes(app.Name,
		app.Instances) {
		if !slices.ContainsFunc(app.Routes,
			func(other *model.Route) bool { return other.Host == route.Host && other.Path == route.Path }) {
			app.Routes = append(app.Routes, route)
		}
	}
}

// reroute stores an app whose revision or count has changed, and reports whether its routes have with them.
func reroute(tx *state.Tx, app *model.App) (bool, error) {
	return putRouted(tx, app), checkRoutes(tx.Snapshot, app)
}

// putRouted is reroute for a change that claims no new route.
func putRouted(tx *state.Tx, app *model.App) bool {
	old := tx.App(app.Name)
	setRoutes(tx.Snapshot, app, OwnRoutes(app.Routes))
	tx.Put(app)
	return announceRoutes(tx, old, app)
}

func checkRoutes(s *state.Snapshot, app *model.App) error {
	for _, route := range app.Routes {
		if s.EndpointAt(route.TcpPort) != nil {
			return refusal.Conflict("%s cannot have the route %s, since the cells' proxies use that port; "+
				"choose one below %d", app.Name, route.Text(), model.ProxyPorts[0][0])
		}
		for owner := range s.RouteOwners(route) {
			if owner != app.Name && !s.App(owner).Guest {
				return refusal.Conflict(
					"%s cannot have the route %s, which belongs to %s; to move it, apply both apps together",
					app.Name, route.Text(), owner)
			}
		}
	}
	return nil
}

// checkGuestRoutes refuses to take a route from a guest's app that routers serve it.
func checkGuestRoutes(s *state.Snapshot, manifests []*model.Manifest) error {
	for _, m := range manifests {
		for _, route := range m.Routes {
			owners := slices.Collect(s.RouteOwners(route))
			if len(owners) > 0 && !slices.ContainsFunc(owners, func(name string) bool { return !s.App(name).Guest }) {
				return refusal.Conflict("%s cannot have the route %s, which belongs to %s; "+
					"remove it through the BBS API first", m.Name, route.Text(), owners[0])
			}
		}
	}
	return nil
}

// announceRoutes reports whether an app's routes have changed, and says so in the log.
func announceRoutes(tx *state.Tx, old, app *model.App) bool {
	if slices.EqualFunc(old.GetRoutes(), app.Routes, func(a, b *model.Route) bool { return proto.Equal(a, b) }) &&
		proto.Equal(old.GetTls(), app.Tls) {
		return false
	}
	tx.Emit(&model.Event{Type: "app.routed", App: app.Name, Message: routeList(app.Routes)})
	return true
}

func routeList(routes []*model.Route) string {
	switch len(routes) {
	case 0:
		return "no route"
	case 1:
		return routes[0].Text()
	default:
		return fmt.Sprintf("%s and %d more", routes[0].Text(), len(routes)-1)
	}
}
