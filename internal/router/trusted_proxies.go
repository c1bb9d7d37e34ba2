package router

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// trustedProxies are the peers whose forwarding headers are believed.
type trustedProxies []netip.Prefix

func (t trustedProxies) has(ip netip.Addr) bool {
	return slices.ContainsFunc(t, func(p netip.Prefix) bool { return p.Contains(ip) })
}

func (t trustedProxies) hasPeer(r *http.Request) bool {
	return len(t) > 0 && t.has(parseHop(r.RemoteAddr))
}

// parseHop takes an address with or without a port, as proxies differ. It returns the zero value for all else.
func parseHop(text string) netip.Addr {
	ip, err := netip.ParseAddr(strings.Trim(text, "[]"))
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		ip = withPort.Addr()
	}
	return ip.Unmap().WithZone("")
}

// setForwarding tells the app who its client is and how it came, and reports whether that was over TLS.
// The request has forwarding headers of its own only if it is proxied.
func (t trustedProxies) setForwarding(r *http.Request, proxied bool) (secure bool) {
	h := r.Header
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	hops := peer
	client := peer
	host := r.Host
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	if proxied {
		// A proxy replaces only the usual spelling, so this one would be its client's.
		maps.DeleteFunc(h, func(name string, _ []string) bool {
			return strings.Contains(name, "_") && isForwarding(name)
		})
		before := slices.Collect(tokens(h["X-Forwarded-For"]))
		hops = strings.Join(append(before, peer), ", ")
		if len(before) == 0 {
			before = h["X-Real-Ip"]
		}
		client = t.client(before, peer)
		host = cmp.Or(firstToken(h["X-Forwarded-Host"]), host)
		scheme = cmp.Or(claimedScheme(h), scheme)
	}
	// One allocation serves all four headers.
	values := []string{hops, client, host, scheme}
	h["X-Forwarded-For"] = values[0:1:1]
	h["X-Real-Ip"] = values[1:2:2]
	h["X-Forwarded-Host"] = values[2:3:3]
	h["X-Forwarded-Proto"] = values[3:4:4]
	return r.TLS != nil || scheme == "https"
}

// client goes back from a trusted peer to the first hop that is not trusted. What comes before that is only its claim.
func (t trustedProxies) client(before []string, peer string) string {
	for _, hop := range slices.Backward(before) {
		ip := parseHop(hop)
		if !ip.IsValid() {
			break
		}
		peer = ip.String()
		if !t.has(ip) {
			break
		}
	}
	return peer
}

// claimedScheme is http, https, or empty if the proxy says neither. Of a list, the first is the client's.
func claimedScheme(h http.Header) string {
	claim := firstToken(h["X-Forwarded-Proto"])
	for pair := range strings.SplitSeq(firstToken(h["Forwarded"]), ";") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if claim == "" && strings.EqualFold(name, "proto") {
			claim = strings.Trim(value, `"`)
		}
	}
	switch strings.ToLower(claim) {
	case "https", "wss":
		return "https"
	case "http", "ws":
		return "http"
	default:
		return ""
	}
}

func firstToken(list []string) string {
	for token := range tokens(list) {
		return token
	}
	return ""
}
