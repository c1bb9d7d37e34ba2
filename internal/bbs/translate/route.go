package translate

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/bbs/diego"
	"github.com/belay-run/belay/internal/model"
)

// httpRouter is the key of an LRP's HTTP routes.
const httpRouter = "cf-router"

// routeEntry is what we act on in one entry of that document.
type routeEntry struct {
	Hostnames []string `json:"hostnames"`
	Port      uint32   `json:"port"`
}

// routes lists what our routers can serve as the LRP asks. An entry that demands more, such as a route
// service, is withheld, and with it every wider route that would take its requests instead.
func routes(d *diego.DesiredLRP, ports portList) []*model.Route {
	var documents []json.RawMessage
	if json.Unmarshal(d.GetRoutes().GetRoutes()[httpRouter], &documents) != nil {
		return nil
	}
	var served []*model.Route
	closed := map[string]bool{}
	for _, document := range documents {
		var entry routeEntry
		understood := json.Unmarshal(document, &entry) == nil && !demandsMore(document)
		exposed := slices.Contains(d.GetPorts(), entry.Port) || entry.Port == 0 && len(d.GetPorts()) > 0
		for _, hostname := range entry.Hostnames {
			route, err := parseRoute(hostname)
			switch {
			case !understood:
				closeWaysTo(closed, hostname)
			case err == nil && exposed:
				route.Port = ports.name(entry.Port)
				served = append(served, route)
			}
		}
	}
	served = slices.DeleteFunc(served, func(r *model.Route) bool { return closed[r.Text()] })
	slices.SortStableFunc(served, model.CompareRoutes)
	served = slices.CompactFunc(served, func(a, b *model.Route) bool { return model.CompareRoutes(a, b) == 0 })
	return served[:min(len(served), model.MaxRoutes)]
}

// parseRoute takes a path in the form that it has in a URL.
func parseRoute(text string) (*model.Route, error) {
	if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	return model.ParseRoute(text)
}

// closeWaysTo marks each route that would match the requests of a withheld one.
func closeWaysTo(closed map[string]bool, hostname string) {
	segments := strings.Split(hostname, "/")
	for n := 1; n <= len(segments); n++ {
		route, err := parseRoute(strings.Join(segments[:n], "/"))
		if err != nil {
			return
		}
		closed[route.Text()] = true
		if _, parent, ok := strings.Cut(route.Host, "."); ok {
			closed["*."+parent+route.Path] = true
		}
	}
}

// demandsMore reports whether an entry sets anything but its hosts, its port and hints that are safe to
// ignore. A field that we do not know may well restrict who gets through.
func demandsMore(entry json.RawMessage) bool {
	var nested struct{ Options json.RawMessage }
	return json.Unmarshal(entry, &nested) != nil ||
		setsOtherThan(entry, "hostnames", "port", "protocol", "options") ||
		nested.Options != nil && setsOtherThan(nested.Options, "loadbalancing", "hash_header", "hash_balance")
}

func setsOtherThan(object json.RawMessage, known ...string) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return true
	}
	for name, value := range fields {
		unset := slices.Contains([]string{`null`, `""`, `[]`, `{}`, `false`}, string(value))
		if !unset && !slices.Contains(known, strings.ToLower(name)) {
			return true
		}
	}
	return false
}
