package dashboard

import (
	"cmp"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
)

// headers go with every answer. The policy lets the page load only its own files, and turn no text into markup.
var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
		"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types 'none'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Frame-Options":              "DENY",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "same-origin",
	"Cache-Control":                "no-store",
}

// maxRequestBytes is far above any request of the page's.
const maxRequestBytes = 16 << 10

// rejectCrossSite refuses what another site makes a browser send.
func rejectCrossSite(knownHost func(string) bool, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		// This stops DNS rebinding: another site can point its name at this address, and then has the same origin.
		// An IP address cannot be rebound.
		host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
		_, notAddress := netip.ParseAddr(host)
		switch {
		case notAddress != nil && host != "localhost" && !knownHost(host):
			http.Error(w, "this dashboard does not answer under that name; start it with --url",
				http.StatusMisdirectedRequest)
		case origins.Check(r) != nil:
			http.Error(w, "this dashboard takes calls only from its own page", http.StatusForbidden)
		case r.Method == http.MethodPost && r.Header.Get("Content-Type") != "application/json":
			http.Error(w, "a call's Content-Type is application/json", http.StatusUnsupportedMediaType)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
			next.ServeHTTP(w, r)
		}
	})
}

// fileTypes are fixed here. Package mime reads the machine's own tables, and a browser refuses a module of another
// type.
var fileTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// serveFiles serves the page's files, and lists no folder.
func serveFiles(files fs.FS) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := cmp.Or(strings.TrimPrefix(r.URL.Path, "/"), "index.html")
		content, err := fs.ReadFile(files, name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", fileTypes[path.Ext(name)])
		_, _ = w.Write(content) //nolint:gosec // It is an embedded file. If the write fails, the browser has gone.
	})
}
