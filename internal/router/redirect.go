package router

import (
	"io"
	"net/http"
	"strconv"
	"strings"
)

const challengePath = "/.well-known/acme-challenge/"

// challengeToken is empty unless a CA could ask for the path.
func challengeToken(path string) string {
	token, ok := strings.CutPrefix(path, challengePath)
	if !ok || strings.Trim(token, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return ""
	}
	return token
}

// answerChallenge reports whether the request was a CA's, for an order of this cluster. Any other goes to
// the app, which may make orders of its own.
func (x *exchange) answerChallenge() bool {
	asked := challengeToken(x.r.URL.Path)
	if asked == "" || x.r.Method != http.MethodGet {
		return false
	}
	token, answer := x.hosts.challenge(x.host)
	if asked != token {
		return false
	}
	x.beginAnswer()
	x.w.Header().Set("Content-Type", "text/plain")
	x.w.Header().Set("Cache-Control", "no-store")
	x.status, x.sent = http.StatusOK, int64(len(answer))
	_, _ = io.WriteString(x.w, answer) //nolint:gosec // It is plain text, and the server's.
	return true
}

// redirect reports whether it has sent a plain request to HTTPS, which it does only if that will be served.
func (x *exchange) redirect() bool {
	if x.secure || x.httpsPort == 0 || challengeToken(x.r.URL.Path) != "" {
		return false
	}
	if host := x.hosts.serving(x.host); host == nil || !host.GetRedirect() || !x.table.wantsTLS(x.host, x.r.URL.Path) {
		return false
	}
	authority := x.host
	if x.httpsPort != 443 {
		authority += ":" + strconv.Itoa(int(x.httpsPort))
	}
	x.w.Header().Set("Location", "https://"+authority+x.uri)
	x.refuse(needsTLS)
	return true
}
