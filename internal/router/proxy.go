package router

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/router/accesslog"
)

// proxy decides what becomes of each request: where it goes, whether it goes again, and whether it waits.
type proxy struct {
	table  *table
	limits limits
	faults *faultLog
	h2c    *http.Transport
	hosts  *secureHosts
	// httpsPort is where plain requests are redirected to, or zero if this router takes no HTTPS.
	httpsPort uint16
	trusted   trustedProxies
	// health is nil if no load balancer checks.
	health *Health
	// retiring says that another process takes the new connections, and clients should move there.
	retiring atomic.Bool
	// tunnels ends when upgraded and TCP connections must close.
	tunnels context.Context
	held    atomic.Int64
	// access may be nil. unrouted counts what reaches no app.
	access   *accesslog.Log
	unrouted figures
}

// reach says how far a failed attempt got.
type reach uint8

const (
	// notConnected means that the dial failed, and nothing of the body was read.
	notConnected reach = iota
	// notProcessed means that HTTP/2 guarantees that the app did not act on the request.
	notProcessed
	mayHaveArrived
)

// failure is an attempt that brought no response.
type failure struct {
	reach reach
	cause error
}

// call is an attempt that has brought a response.
type call interface {
	response() *http.Response
	// buffered reports whether some of the response's body is known to have arrived.
	buffered() bool
	// interrupt makes a read of the response's body fail. Any goroutine may call it, before end.
	interrupt()
	// end gives the connection back or closes it. whole says that the body was read to its end.
	end(whole bool)
}

func (p *proxy) newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	return &exchange{proxy: p, outcome: outcome{began: clock()}, w: w, r: r}
}

func (x *exchange) serve() {
	if refusal := x.prepare(); refusal != nil {
		x.refuse(refusal)
	} else if !x.answerChallenge() && !x.redirect() {
		x.forward()
	}
	x.record()
	x.endUpload()
	if x.aborted {
		panic(http.ErrAbortHandler)
	}
}

func (x *exchange) forward() {
	for again := true; again; {
		var c choice
		if x.table.private {
			c = x.table.acquirePort(route{
				tcp: int32(x.r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port),
			}, x.tried)
		} else {
			c = x.table.acquire(x.host, x.r.URL.Path, x.tried)
		}
		if c.refusal != unreachable { // Then it stays with the app that refused it last.
			x.app = c.app
		}
		switch {
		case c.app == nil:
			x.refuse(c.refusal)
			return
		case c.target == nil:
			again = x.wait(c)
		default:
			again = x.attempt(c.target)
		}
	}
}

// attempt sends the request to a target that it is counted against, and reports whether to try again.
// A request is tallied before its release, so that the confirmation which frees an instance includes it.
func (x *exchange) attempt(t *target) (again bool) {
	defer x.table.release(t.instance)
	x.last, x.attempts = t.instance, x.attempts+1
	x.app.counter.inFlight.Add(1)
	defer x.app.counter.inFlight.Add(-1)
	send, h2c := x.sendHTTP1, t.h2c || x.grpc
	if x.table.private {
		h2c = x.r.ProtoMajor == 2 // The caller knows what this port speaks.
	}
	if h2c && len(x.upgrades) == 0 {
		send = x.sendH2C
	}
	call, failed := send(t)
	if failed == nil {
		x.relay(call, t)
		return false
	}
	if x.abandoned() {
		return false
	}

	if x.tried == nil {
		x.tried = map[*target]standing{}
	}
	cause := fmt.Errorf("instance %s: %w", t.id, failed.cause)
	if failed.reach == notConnected {
		t.avoidUntil.Store(new(time.Now().Add(x.limits.avoid)))
		x.tried[t], x.dialError = refused, cause
		return true
	}
	x.tried[t] = brokeOff
	x.sends++
	if x.sends < maxSends && (failed.reach == notProcessed || x.idempotent()) && x.upload.replayable() && !x.hinted() {
		return true
	}
	x.fail(faultNoAnswer, cause)
	x.refuse(noAnswer)
	return false
}

// maxIdle says how long the connection for the next attempt may have been idle. After one has broken,
// the others are suspect too.
func (x *exchange) maxIdle() time.Duration {
	switch {
	case x.sends > 0:
		return noReuse
	case x.idempotent() && x.upload == nil:
		return x.limits.idle
	default:
		return x.limits.fresh
	}
}

// wait holds a request that has no target, if one may come, and reports whether to try again.
func (x *exchange) wait(c choice) (again bool) {
	until, cause := c.waitUntil, errors.New(c.refusal.text)
	if c.refusal == unreachable {
		if x.giveUp.IsZero() {
			x.giveUp = time.Now().Add(x.limits.refused)
		}
		until, cause = x.giveUp, x.dialError
	}
	if left := time.Until(until); left > 0 {
		if x.hold(x.r.Context(), x.app, c.changed, left) {
			clear(x.tried)
			return !x.abandoned()
		}
		cause = fmt.Errorf("too many requests are waiting already: %w", cause)
	}
	if !x.abandoned() {
		x.fail(c.refusal.fault, cause)
		x.refuse(c.refusal)
	}
	return false
}

// hold reports false, at once, if there is no room.
func (p *proxy) hold(ctx context.Context, a *app, changed <-chan struct{}, longest time.Duration) bool {
	defer a.held.Add(-1)
	if a.held.Add(1) > p.limits.heldPerApp {
		return false
	}
	defer p.held.Add(-1)
	if p.held.Add(1) > p.limits.held {
		return false
	}
	select {
	case <-changed:
	case <-time.After(longest):
	case <-ctx.Done():
	}
	return true
}

// abandoned ends the exchange if its trouble is not the app's: the client has gone or has sent a
// broken body, or the router has stopped.
func (x *exchange) abandoned() bool {
	switch cause := context.Cause(x.r.Context()); {
	case cause != nil:
		if errors.Is(cause, errStopping) {
			x.fail(faultStopping, cause)
		}
		x.aborted = true
	case !x.upload.broken():
		return false
	case x.answered:
		x.aborted = true
	default:
		x.refuse(brokenBody)
	}
	return true
}

func (x *exchange) fail(why fault, cause error) {
	x.fault = why
	x.app.counter.failed.Add(1)
	x.faults.request(x.app.name, cause)
}
