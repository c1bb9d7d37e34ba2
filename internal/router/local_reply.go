package router

import (
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// localReply is a response that the router makes itself. Its text holds nothing from the request, and no address.
type localReply struct {
	status int
	text   string
	fault  fault
}

var (
	malformed = &localReply{http.StatusBadRequest, "The request's method, host or path is malformed.",
		faultBadRequest}
	ambiguousPath = &localReply{
		http.StatusBadRequest, "The path has dot segments or doubled slashes that leave its route in doubt. " +
			"Resolve them and send it again.", faultBadRequest,
	}
	brokenBody  = &localReply{http.StatusBadRequest, "The request's body is malformed or incomplete.", faultBadRequest}
	stalledBody = &localReply{http.StatusRequestTimeout, "The request's body stopped arriving.", faultBadRequest}
	unknownHost = &localReply{http.StatusNotFound, "No app has a route for this host.", faultNoRoute}
	unknownPath = &localReply{http.StatusNotFound, "No app has a route for this path.", faultNoRoute}
	unknownPort = &localReply{http.StatusNotFound, "No app has this address any more.", faultNoRoute}
	needsTLS    = &localReply{http.StatusPermanentRedirect, "This app is served over HTTPS.", noFault}
	noConnect   = &localReply{http.StatusNotImplemented, "This router does not carry CONNECT requests.",
		faultBadRequest}
	noTable = &localReply{
		http.StatusServiceUnavailable, "This router has yet to get its routes from a server.", faultNoTable,
	}
	streamCut   = &localReply{http.StatusServiceUnavailable, "The app's instance is restarting.", noFault}
	unreachable = &localReply{http.StatusBadGateway, "No instance of the app accepted a connection.", faultUnreachable}
	noResponse  = &localReply{http.StatusBadGateway, "The app's instance gave no valid answer.", faultNoResponse}
)

func notReady(reason string) *localReply {
	text := "The app has no ready instance"
	if reason != "" {
		text += ": " + strings.Map(printable, strings.TrimSuffix(reason, "."))
	}
	return &localReply{http.StatusServiceUnavailable, text + ".", faultNotReady}
}

func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return ' '
	}
	return r
}

func (r *localReply) write(w http.ResponseWriter, grpc bool) {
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

func (r *localReply) setGRPCStatus(h http.Header, prefix string) {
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
