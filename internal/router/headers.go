package router

import (
	"iter"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// forwardingHeaders tell an app who its client is and how it was reached, so only a trusted proxy may set them.
var forwardingHeaders = []string{
	"Forwarded", "X-Real-Ip", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix",
	"X-Forwarded-Proto", "X-Forwarded-Protocol", "X-Forwarded-Scheme", "X-Forwarded-Server", "X-Forwarded-Ssl",
}

// isForwarding also knows the spellings with underscores, which CGI and similar interfaces cannot tell apart.
func isForwarding(name string) bool {
	if name == "" || name[0] != 'X' && name[0] != 'F' {
		return false
	}
	name = strings.ReplaceAll(name, "_", "-")
	return slices.ContainsFunc(forwardingHeaders, func(h string) bool {
		return len(h) == len(name) && strings.EqualFold(h, name)
	})
}

func isHopByHop(name string) bool {
	switch name {
	case "Connection", "Http2-Settings", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	default:
		return false
	}
}

// reachesApp reports whether a client's header or trailer is passed on as it is.
func reachesApp(name string) bool {
	return name != "Host" && name != "Content-Length" && !isHopByHop(name) && !isForwarding(name)
}

// tokens yields the members of a header that is a list.
func tokens(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for token := range strings.SplitSeq(value, ",") {
				token = strings.TrimSpace(token)
				if token != "" && !yield(token) {
					return
				}
			}
		}
	}
}

// dropConnectionHeaders removes the headers that Connection declares to be hop-by-hop.
func dropConnectionHeaders(h http.Header) {
	for name := range tokens(h["Connection"]) {
		if name != "keep-alive" { // The usual one is dropped anyway, and costs an allocation here.
			h.Del(name)
		}
	}
}

// rewriteHeaders turns a client's headers into those for the app, but for Host and the body's framing.
// The forwarding headers stay only if the caller is trusted: another app, or a trusted proxy.
func rewriteHeaders(r *http.Request, trusted bool) {
	h := r.Header
	takesTrailers := httpguts.HeaderValuesContainsToken(h["Te"], "trailers")
	dropConnectionHeaders(h)
	for name := range h {
		if !reachesApp(name) && (!trusted || !isForwarding(name)) {
			delete(h, name)
		}
	}
	if takesTrailers {
		h["Te"] = []string{"trailers"}
	}
}

// copyEndToEnd hands an app's headers to the client.
func copyEndToEnd(to, from http.Header) {
	dropConnectionHeaders(from)
	for name, values := range from {
		if !isHopByHop(name) {
			to[name] = values
		}
	}
}

// offeredUpgrades returns the protocols that a client may switch to. HTTP itself, in any version or under
// TLS, is not among them: requests in such a tunnel would bypass the routes and the forwarding headers.
func offeredUpgrades(r *http.Request) []string {
	isHTTP11 := r.ProtoMajor == 1 && r.ProtoMinor != 0
	if !isHTTP11 || !httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return nil
	}
	var offered []string
	for protocol := range tokens(r.Header["Upgrade"]) {
		name, version, versioned := strings.Cut(strings.ToLower(protocol), "/")
		valid := isToken(name) && (!versioned || isToken(version))
		if valid && name != "h2" && name != "http" && name != "tls" && !strings.HasPrefix(name, "h2c") {
			offered = append(offered, protocol)
		}
	}
	return offered
}

func isToken(s string) bool { return httpguts.ValidHeaderFieldName(s) }

// isGRPC is false for gRPC-Web, which is made for HTTP/1.1.
func isGRPC(h http.Header) bool {
	const kind = "application/grpc"
	value := h.Get("Content-Type")
	if len(value) < len(kind) || !strings.EqualFold(value[:len(kind)], kind) {
		return false
	}
	return len(value) == len(kind) || strings.ContainsAny(value[len(kind):][:1], "+; ")
}

// originForm returns the path and query as they were sent, or false if the request could not be written
// safely: net/http's HTTP/2 server lets through methods, hosts and paths that HTTP/1.1 would split.
func originForm(r *http.Request) (string, bool) {
	uri := r.RequestURI
	if !isToken(r.Method) || !httpguts.ValidHostHeader(r.Host) ||
		strings.ContainsFunc(uri, func(c rune) bool { return c <= ' ' }) {
		return "", false
	}
	if strings.HasPrefix(uri, "/") {
		return uri, true
	}
	if r.URL.Host == "" {
		return "", false
	}
	_, uri, _ = strings.Cut(uri, "//")
	switch start := strings.IndexAny(uri, "/?"); {
	case start < 0:
		return "/", true
	case uri[start] == '?':
		return "/" + uri[start:], true
	default:
		return uri[start:], true
	}
}
