package router

import (
	"net/netip"
	"path"
	"slices"
	"strings"
)

// This file matches a request to a route.

// route is a host, which may be "*.example.com", and a path that is empty or starts with a slash. A TCP
// route has only its port.
type route struct {
	host, path string
	tcp        int32
}

// routes finds the destination for a host and a path.
type routes struct {
	// Wildcards are keyed by what follows "*.".
	exact, wildcard map[string]*site
	ports           map[int32]*destination
}

// site holds the routes of one host.
type site struct {
	paths map[string]*destination
	// longest is at least the length of any path, so that a huge request path is not hashed again and again.
	longest int
}

func newRoutes() routes {
	return routes{exact: map[string]*site{}, wildcard: map[string]*site{}, ports: map[int32]*destination{}}
}

func (rs routes) sitesOf(host string) (sites map[string]*site, key string) {
	if parent, ok := strings.CutPrefix(host, "*."); ok {
		return rs.wildcard, parent
	}
	return rs.exact, host
}

func (rs routes) find(r route) *destination {
	if r.tcp != 0 {
		return rs.ports[r.tcp]
	}
	if sites, key := rs.sitesOf(r.host); sites[key] != nil {
		return sites[key].paths[r.path]
	}
	return nil
}

func (rs routes) add(r route, p *port) {
	if r.tcp != 0 {
		if rs.ports[r.tcp] == nil {
			rs.ports[r.tcp] = &destination{route: r}
		}
		rs.ports[r.tcp].add(p)
		return
	}
	sites, key := rs.sitesOf(r.host)
	s := sites[key]
	if s == nil {
		s = &site{paths: map[string]*destination{}}
		sites[key] = s
	}
	if s.paths[r.path] == nil {
		s.paths[r.path] = &destination{route: r}
	}
	s.paths[r.path].add(p)
	s.longest = max(s.longest, len(r.path))
}

// remove leaves the route to the other ports that have it, if there are any.
func (rs routes) remove(r route, p *port) {
	d := rs.find(r)
	if d == nil {
		return
	}
	d.ports = slices.DeleteFunc(d.ports, func(other *port) bool { return other == p })
	if len(d.ports) > 0 {
		return
	}
	if r.tcp != 0 {
		delete(rs.ports, r.tcp)
		return
	}
	sites, key := rs.sitesOf(r.host)
	delete(sites[key].paths, r.path)
	if len(sites[key].paths) == 0 {
		delete(sites, key)
	}
}

// match takes a host from hostName and a decoded path. It returns a destination, or else the reply to send.
//
// The app gets the path as it was sent, and apps differ in how they resolve it. So where the path
// decides the route, it is refused unless it stays within that route however it is read.
func (rs routes) match(host, decoded string) (*destination, *localReply) {
	sites := [2]*site{rs.exact[host]}
	if label, parent, _ := strings.Cut(host, "."); label != "" {
		sites[1] = rs.wildcard[parent]
	}
	if sites[0] == nil && sites[1] == nil {
		return nil, unknownHost
	}
	found := longestPrefix(sites, decoded)
	if sites[0].hasPaths() || sites[1].hasPaths() {
		if hasDotDot(decoded) {
			return nil, ambiguousPath
		}
		if strings.Contains(decoded, "//") || strings.Contains(decoded, "/./") {
			if longestPrefix(sites, path.Clean(decoded)) != found {
				return nil, ambiguousPath
			}
		}
	}
	if found == nil {
		return nil, unknownPath
	}
	return found, nil
}

func (s *site) hasPaths() bool { return s != nil && (len(s.paths) > 1 || s.paths[""] == nil) }

func longestPrefix(sites [2]*site, whole string) *destination {
	for _, s := range sites {
		if s == nil {
			continue
		}
		for end := len(whole); end >= 0; end = strings.LastIndexByte(whole[:end], '/') {
			if end > s.longest {
				continue
			}
			if d := s.paths[whole[:end]]; d != nil {
				return d
			}
		}
	}
	return nil
}

// hasDotDot reports whether some server would find a ".." segment: some take a backslash for a slash,
// and some end a segment at its parameters, a fragment or a NUL.
func hasDotDot(decoded string) bool {
	if !strings.Contains(decoded, "..") {
		return false
	}
	for segment := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return r == '/' || r == '\\' }) {
		rest, ok := strings.CutPrefix(segment, "..")
		if ok && (rest == "" || strings.ContainsAny(rest[:1], ";#?\x00")) {
			return true
		}
	}
	return false
}

// hostName returns a Host header as routes spell it.
func hostName(header string) string {
	if colon := strings.LastIndexByte(header, ':'); colon > strings.LastIndexByte(header, ']') {
		header = header[:colon]
	}
	if strings.HasPrefix(header, "[") {
		if ip, err := netip.ParseAddr(strings.TrimSuffix(header[1:], "]")); err == nil {
			return "[" + ip.String() + "]"
		}
	}
	return strings.ToLower(strings.TrimSuffix(header, "."))
}
