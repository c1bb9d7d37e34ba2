// Package dashboard serves the dashboard: an embedded page, and the few calls of the API that the page needs.
//
// It holds no authority of its own. Each session has a token, which the browser never gets, and the servers
// decide what that may do. A session's key travels in a header and never in a cookie, since a browser sends
// cookies to every port of a host, and so to the apps that run there.
//
// It reaches a server only through package client, and it builds for macOS too.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"

	"github.com/belay-run/belay/internal/client"
)

//go:embed page
var page embed.FS

// Dashboard is the handler of one `belay dashboard`.
type Dashboard struct {
	http.Handler
	*sessions

	config client.Config
	// logins bounds the tokens that are being checked, each of which takes a connection to a server.
	logins chan struct{}
}

// New makes a dashboard for the cluster of a config. Login links act with the config's token. The dashboard answers
// under IP addresses, localhost, and the host names that knownHost accepts.
func New(config client.Config, knownHost func(name string) bool) *Dashboard {
	d := &Dashboard{config: config, sessions: newSessions(), logins: make(chan struct{}, maxLogins)}
	files, _ := fs.Sub(page, "page") // The name is valid.
	mux := http.NewServeMux()
	mux.Handle("GET /", serveFiles(files))
	mux.Handle("POST /api/Login", handleErrors(d.login))
	mux.Handle("POST /api/Logout", d.withSession(d.logout))
	for name, call := range calls {
		mux.Handle("POST /api/"+name, d.withSession(call))
	}
	d.Handler = rejectCrossSite(knownHost, mux)
	return d
}
