package router

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// applyRules runs the rules that depend on a request's route, and reports whether one of them has answered it. They
// run once for each request, after its headers are rewritten and before an instance is chosen.
//
// A new rule, such as a password, a redirect or an added header, is a method like redirectToHTTPS that is called here.
// It finds its settings through the matched route, in app.spec, as wantsTLS does. It may change x.r.Header, or
// answer with x.reply. The instance is sent x.uri, while each retry matches x.r.URL.Path again, so a rule that
// rewrites the path changes only x.uri.
func (x *exchange) applyRules() (answered bool) {
	return x.answerACMEChallenge() || x.redirectToHTTPS()
}

const challengePath = "/.well-known/acme-challenge/"

// challengeToken is empty unless a CA could ask for the path.
func challengeToken(path string) string {
	token, ok := strings.CutPrefix(path, challengePath)
	if !ok || strings.Trim(token, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return ""
	}
	return token
}

// answerACMEChallenge answers a CA's request for an order of this cluster, and reports whether it did. Any other
// challenge goes to the app, which may order certificates of its own.
func (x *exchange) answerACMEChallenge() bool {
	requested := challengeToken(x.r.URL.Path)
	if requested == "" || x.r.Method != http.MethodGet {
		return false
	}
	token, answer := x.certs.challenge(x.host)
	if requested != token {
		return false
	}
	x.beginResponse()
	x.w.Header().Set("Content-Type", "text/plain")
	x.w.Header().Set("Cache-Control", "no-store")
	x.status = http.StatusOK
	x.sent = int64(len(answer))
	_, _ = io.WriteString(x.w, answer) //nolint:gosec // It is plain text, and the server's.
	return true
}

// redirectToHTTPS sends a plain request to HTTPS, if that will be served, and reports whether it did.
func (x *exchange) redirectToHTTPS() bool {
	if x.secure || x.httpsPort == 0 || challengeToken(x.r.URL.Path) != "" {
		return false
	}
	if host := x.certs.lookup(x.host); host == nil || !host.GetRedirect() || !x.table.wantsTLS(x.host, x.r.URL.Path) {
		return false
	}
	authority := x.host
	if x.httpsPort != 443 {
		authority += ":" + strconv.Itoa(int(x.httpsPort))
	}
	x.w.Header().Set("Location", "https://"+authority+x.uri)
	x.reply(needsTLS)
	return true
}

// wantsTLS reports whether a request would go to an app that asks for HTTPS.
func (t *table) wantsTLS(host, path string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	d, _ := t.routes.match(host, path)
	return d != nil && slices.ContainsFunc(d.ports, func(p *port) bool { return p.app.spec.Tls })
}
