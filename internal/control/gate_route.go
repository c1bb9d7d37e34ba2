package control

import (
	"strings"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// checkGatedRoutes refuses to move requests that are being served to an app that may be without instances for as
// long as a release takes, and for good if that fails. Before has the apps as they were before the changes.
func checkGatedRoutes(s *state.Snapshot, before []*model.App, changes []Change) error {
	serves := TaskWorld(s).Serves
	var old routing
	for _, change := range changes {
		app := s.App(change.After.Name)
		if app.Gate == nil || len(app.Routes) == 0 || serves(app.Name) {
			continue
		}
		if old.owners == nil {
			old = routingOf(before)
		}
		for _, route := range app.Routes {
			for _, served := range old.byDomain[domainOf(route)] {
				request := overlap(route, served)
				if request == nil || match(request, old.has) != served.Text() || match(request, routed(s)) != route.Text() {
					continue
				}
				for _, from := range old.owners[served.Text()] {
					if serves(from) {
						return refuse(Conflict, "%s cannot take the route %s from %s yet, since it has no instance until a release has succeeded; apply it without the route first",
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
			r.byDomain[domainOf(route)] = append(r.byDomain[domainOf(route)], route)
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

// domainOf is what a host has in common with the wildcard that matches it.
func domainOf(route *model.Route) string {
	_, domain, _ := strings.Cut(route.Host, ".")
	return domain
}

// overlap returns what two routes of one domain both match, or nil.
func overlap(a, b *model.Route) *model.Route {
	both := &model.Route{TcpPort: a.TcpPort, Host: a.Host, Path: max(a.Path, b.Path)}
	if strings.HasPrefix(a.Host, "*.") {
		both.Host = b.Host
	}
	if a.TcpPort != b.TcpPort || b.Host != both.Host && !strings.HasPrefix(b.Host, "*.") || !strings.HasPrefix(both.Path+"/", min(a.Path, b.Path)+"/") {
		return nil
	}
	return both
}

// match returns the text of the route that a router picks for a request, if any: the longest of its host, and
// else of its wildcard.
func match(request *model.Route, exists func(*model.Route) bool) string {
	for _, host := range []string{request.Host, "*." + domainOf(request)} {
		for path := request.Path + "/"; path != ""; {
			path = path[:strings.LastIndexByte(path, '/')]
			if route := (&model.Route{TcpPort: request.TcpPort, Host: host, Path: path}); exists(route) {
				return route.Text()
			}
		}
	}
	return ""
}
