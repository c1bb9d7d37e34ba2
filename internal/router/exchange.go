package router

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

// exchange is one client request on its way through the router, over all its attempts.
type exchange struct {
	*proxy
	outcome
	w http.ResponseWriter
	r *http.Request

	host, uri string
	// secure says that the client used TLS, to this router or to a trusted proxy.
	secure   bool
	grpc     bool
	upgrades []string
	// sized says that the client sent a Content-Length.
	sized bool
	// A body is either whole, read ahead of the first attempt, or an upload.
	whole  []byte
	upload *upload
	// trailers holds the names that the client announced.
	trailers []string

	// app is the one that the request counts for.
	app   *app
	tried map[*target]standing
	sends int
	// dialError is the last one, for the log.
	dialError error
	// giveUp is set when every target has refused for the first time.
	giveUp time.Time
	// aborted means that the client's connection or stream must be cut, since no proper end is possible.
	aborted bool

	// interim guards w until answered is set, since 1xx responses come from other goroutines too.
	interim   sync.Mutex
	answered  bool
	continued bool
	hints     int
}

// prepare reads what decides how the request travels, and rewrites its headers for the app.
func (x *exchange) prepare() *refusal {
	r := x.r
	x.grpc = isGRPC(r.Header)
	_, x.sized = r.Header["Content-Length"]
	expects := r.ProtoAtLeast(1, 1) && httpguts.HeaderValuesContainsToken(r.Header["Expect"], "100-continue")
	if r.ContentLength < 0 || r.ContentLength > replayBytes ||
		r.ContentLength > 0 && (expects || x.grpc || len(r.Trailer) > 0) {
		x.upload = &upload{source: r.Body, expects: expects}
		x.trailers = slices.DeleteFunc(slices.Sorted(maps.Keys(r.Trailer)), func(name string) bool {
			return !isToken(name) || !reachesApp(name)
		})
	} else {
		if r.ContentLength > 0 {
			if refusal := x.readAhead(); refusal != nil {
				return refusal
			}
		}
		x.upgrades = offeredUpgrades(r)
	}

	if r.Method == http.MethodConnect {
		return noConnect
	}
	var ok bool
	x.uri, ok = originForm(r)
	if !ok {
		return malformed
	}
	x.host = hostName(r.Host)
	proxied := x.trusted.hasPeer(r)
	rewriteHeaders(r, x.table.private || proxied)
	if !x.table.private {
		x.secure = x.trusted.setForwarding(r, proxied)
	}
	if x.upload == nil || !expects {
		delete(r.Header, "Expect")
	}
	return nil
}

// readAhead takes a small body whole, so that it goes out with the headers and can go out again.
func (x *exchange) readAhead() *refusal {
	control := http.NewResponseController(x.w)
	x.whole = make([]byte, x.r.ContentLength)
	for rest := x.whole; len(rest) > 0; {
		_ = control.SetReadDeadline(time.Now().Add(x.limits.stall))
		n, err := x.r.Body.Read(rest)
		rest = rest[n:]
		if err != nil && (len(rest) > 0 || !errors.Is(err, io.EOF)) {
			x.closeAfterAnswer()
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return stalledBody
			}
			return brokenBody
		}
	}
	_ = control.SetReadDeadline(time.Time{})
	return nil
}

func (x *exchange) idempotent() bool {
	switch x.r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	default:
		return false
	}
}

// sentTrailers is valid once the upload has ended.
func (x *exchange) sentTrailers() http.Header {
	sent := http.Header{}
	for name, values := range x.r.Trailer {
		if isToken(name) && reachesApp(name) {
			sent[name] = values
		}
	}
	return sent
}

// inform passes on a 1xx response other than 100 and 101.
func (x *exchange) inform(status int, header http.Header) {
	x.interim.Lock()
	defer x.interim.Unlock()
	if x.answered || !x.r.ProtoAtLeast(1, 1) {
		return
	}
	x.hints++
	copyEndToEnd(x.w.Header(), header)
	x.w.WriteHeader(status)
	clear(x.w.Header())
}

func (x *exchange) hinted() bool {
	x.interim.Lock()
	defer x.interim.Unlock()
	return x.hints > 0
}

// invite asks a client that expects it for its body.
func (x *exchange) invite() {
	x.interim.Lock()
	defer x.interim.Unlock()
	if !x.answered && !x.continued {
		x.continued = true
		x.w.WriteHeader(http.StatusContinue)
	}
}

// beginAnswer takes w for the final response.
func (x *exchange) beginAnswer() {
	x.interim.Lock()
	x.answered = true
	x.interim.Unlock()
	// A balancer that passes TCP on, as it must for HTTPS, can only move a client that connects again.
	if x.retiring.Load() || x.health != nil && x.health.drained.Load() {
		x.w.Header().Set("Connection", "close") // In HTTP/2 this becomes a GOAWAY.
	}
	if x.upload != nil && !x.upload.answer() {
		x.closeAfterAnswer()
		_ = http.NewResponseController(x.w).EnableFullDuplex()
	}
}

// closeAfterAnswer keeps the unread rest of a body from being taken for the next request.
func (x *exchange) closeAfterAnswer() {
	if x.r.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
}

func (x *exchange) refuse(r *refusal) {
	x.beginAnswer()
	x.status, x.fault = r.status, r.fault
	if !x.grpc && x.r.Method != http.MethodHead {
		x.sent = int64(len(r.text) + 1)
	}
	r.write(x.w, x.grpc)
}
