package router

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// refusal is an answer of the router's own. Its text holds nothing from the request, and no address.
type refusal struct {
	status int
	text   string
	fault  fault
}

var (
	malformed     = &refusal{http.StatusBadRequest, "The request's method, host or path is malformed.", faultBadRequest}
	ambiguousPath = &refusal{
		http.StatusBadRequest, "The path has dot segments or doubled slashes that leave its route in doubt. " +
			"Resolve them and send it again.", faultBadRequest,
	}
	brokenBody  = &refusal{http.StatusBadRequest, "The request's body is malformed or incomplete.", faultBadRequest}
	stalledBody = &refusal{http.StatusRequestTimeout, "The request's body stopped arriving.", faultBadRequest}
	unknownHost = &refusal{http.StatusNotFound, "No app has a route for this host.", faultNoRoute}
	unknownPath = &refusal{http.StatusNotFound, "No app has a route for this path.", faultNoRoute}
	unknownPort = &refusal{http.StatusNotFound, "No app has this address any more.", faultNoRoute}
	needsTLS    = &refusal{http.StatusPermanentRedirect, "This app is served over HTTPS.", noFault}
	noConnect   = &refusal{http.StatusNotImplemented, "This router does not carry CONNECT requests.", faultBadRequest}
	noTable     = &refusal{
		http.StatusServiceUnavailable, "This router has yet to get its routes from a server.", faultNoTable,
	}
	cutOff      = &refusal{http.StatusServiceUnavailable, "The app's instance is restarting.", noFault}
	unreachable = &refusal{http.StatusBadGateway, "No instance of the app accepted a connection.", faultUnreachable}
	noAnswer    = &refusal{http.StatusBadGateway, "The app's instance gave no valid answer.", faultNoAnswer}
)

func notReady(reason string) *refusal {
	text := "The app has no ready instance"
	if reason != "" {
		text += ": " + strings.Map(printable, strings.TrimSuffix(reason, "."))
	}
	return &refusal{http.StatusServiceUnavailable, text + ".", faultNotReady}
}

func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return ' '
	}
	return r
}

func (r *refusal) write(w http.ResponseWriter, grpc bool) {
	h := w.Header()
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	if r.status == http.StatusServiceUnavailable {
		h.Set("Retry-After", "1")
	}
	if grpc {
		// gRPC clients read a status only from a 200.
		h.Set("Content-Type", "application/grpc")
		r.setGRPCStatus(h, "")
		w.WriteHeader(http.StatusOK)
		return
	}
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h.Set("Content-Length", strconv.Itoa(len(r.text)+1))
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.text+"\n") //nolint:gosec // It is plain text, and holds nothing from the request.
}

func (r *refusal) setGRPCStatus(h http.Header, prefix string) {
	const unimplemented, internal, unavailable = "12", "13", "14"
	code := internal
	switch r.status {
	case http.StatusNotFound, http.StatusNotImplemented:
		code = unimplemented
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		code = unavailable
	}
	h[prefix+"Grpc-Status"] = []string{code}
	h[prefix+"Grpc-Message"] = []string{url.PathEscape(r.text)}
}
