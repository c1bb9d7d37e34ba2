package translate

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// The keys of an LRP's routes.
const (
	httpRouter = "cf-router"
	tcpRouter  = "tcp-router"
)

// routeEntry is what we act on in one entry of that document.
type routeEntry struct {
	Hostnames []string `json:"hostnames"`
	Port      uint32   `json:"port"`
}

// routes lists what our routers can serve as the LRP asks.
func routes(d *diego.DesiredLRP, ports portList) []*model.Route {
	served := slices.Concat(httpRoutes(d, ports), tcpRoutes(d, ports))
	slices.SortStableFunc(served, model.CompareRoutes)
	served = slices.CompactFunc(served, func(a, b *model.Route) bool { return model.CompareRoutes(a, b) == 0 })
	return served[:min(len(served), model.MaxRoutes)]
}

// tcpRoutes withholds an entry that demands more than a port, such as a server name to match.
func tcpRoutes(d *diego.DesiredLRP, ports portList) (served []*model.Route) {
	var documents []json.RawMessage
	if json.Unmarshal(d.GetRoutes().GetRoutes()[tcpRouter], &documents) != nil {
		return nil
	}
	for _, document := range documents {
		var entry struct {
			External  uint16 `json:"external_port"`
			Container uint32 `json:"container_port"`
		}
		understood := json.Unmarshal(document, &entry) == nil &&
			!setsOtherThan(document, "router_group_guid", "external_port", "container_port")
		if understood && entry.External != 0 && slices.Contains(d.GetPorts(), entry.Container) {
			served = append(served, &model.Route{TcpPort: int32(entry.External), Port: ports.name(entry.Container)})
		}
	}
	return served
}

// httpRoutes withholds an entry that demands more than we do, such as a route service, and with it every wider
// route that would take its requests instead.
func httpRoutes(d *diego.DesiredLRP, ports portList) []*model.Route {
	var documents []json.RawMessage
	if json.Unmarshal(d.GetRoutes().GetRoutes()[httpRouter], &documents) != nil {
		return nil
	}
	var served []*model.Route
	blocked := map[string]bool{}
	for _, document := range documents {
		var entry routeEntry
		understood := json.Unmarshal(document, &entry) == nil && !hasUnknownSettings(document)
		exposed := slices.Contains(d.GetPorts(), entry.Port) || entry.Port == 0 && len(d.GetPorts()) > 0
		for _, hostname := range entry.Hostnames {
			route, err := parseRoute(hostname)
			switch {
			case !understood:
				blockWiderRoutes(blocked, hostname)
			case err == nil && exposed:
				route.Port = ports.name(entry.Port)
				served = append(served, route)
			}
		}
	}
	return slices.DeleteFunc(served, func(r *model.Route) bool { return blocked[r.Text()] || r.TcpPort != 0 })
}

// parseRoute takes a path in the form that it has in a URL.
func parseRoute(text string) (*model.Route, error) {
	if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	return model.ParseRoute(text)
}

// blockWiderRoutes marks each route that would match the requests of a withheld one.
func blockWiderRoutes(blocked map[string]bool, hostname string) {
	segments := strings.Split(hostname, "/")
	for n := 1; n <= len(segments); n++ {
		route, err := parseRoute(strings.Join(segments[:n], "/"))
		if err != nil {
			return
		}
		blocked[route.Text()] = true
		if _, parent, ok := strings.Cut(route.Host, "."); ok {
			blocked["*."+parent+route.Path] = true
		}
	}
}

// hasUnknownSettings reports whether an entry sets anything but its hosts, its port and hints that are safe to
// ignore. A field that we do not know may well restrict who gets through.
func hasUnknownSettings(entry json.RawMessage) bool {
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
