package router

import (
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Health answers external load balancers at /ready, and watches them leave a drained machine.
type Health struct {
	listener net.Listener
	// A request only updates these two. lastEnded is in nanoseconds since created.
	inFlight, lastEnded atomic.Int64
	created             time.Time
	drained             atomic.Bool

	mu        sync.Mutex
	loaded    bool
	balancers balancers
}

// Checkers are the addresses that check, and how often.
type Checkers map[string]time.Duration

// NewHealth takes a listener, which Run closes, and the checkers that an earlier process knew of.
func NewHealth(listener net.Listener, known Checkers) *Health {
	h := &Health{listener: listener, created: time.Now(), balancers: balancers{checkers: map[string]*checker{}}}
	for from, interval := range known {
		h.balancers.checkers[from] = &checker{checks: []time.Time{h.created}, inherited: interval}
	}
	return h
}

// Checkers is for the process that takes over, so that a drain just after an upgrade still waits for them.
func (h *Health) Checkers() Checkers {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.balancers.prune(time.Now())
	known := Checkers{}
	for from, c := range h.balancers.checkers {
		known[from] = c.interval()
	}
	return known
}

// newServer serves /ready. It calls refused after each check that gets 503.
func (h *Health) newServer(refused func(), log *slog.Logger) *gracefulServer {
	mux := http.NewServeMux()
	mux.HandleFunc("/ready", func(w http.ResponseWriter, r *http.Request) {
		from, _, _ := net.SplitHostPort(r.RemoteAddr)
		w.Header().Set("Cache-Control", "no-store")
		if why := h.check(from); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			refused()
			return
		}
		fmt.Fprintln(w, "ready")
	})
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       5 * time.Second,
		MaxHeaderBytes:    requestHeadBytes,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	server.SetKeepAlivesEnabled(false) // So every check meets the process that takes new connections.
	return newGracefulServer(server)
}

// check returns why the machine should get no traffic, if it should not.
func (h *Health) check(from string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.balancers.check(from, time.Now())
	switch {
	case !h.loaded:
		return "the router has no routes yet"
	case h.balancers.drain != 0:
		return "this machine is drained"
	default:
		return ""
	}
}

// setTable records that a table has arrived, with the ID of the machine's drain, or zero.
func (h *Health) setTable(drain uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.loaded = true
	h.drained.Store(drain != 0)
	h.balancers.setDrain(drain, time.Now())
}

func (h *Health) beginRequest() { h.inFlight.Add(1) }

func (h *Health) endRequest() {
	h.lastEnded.Store(int64(time.Since(h.created)))
	h.inFlight.Add(-1)
}

// finishedDrain returns the ID of the drain that need not wait for this router any more, or zero.
func (h *Health) finishedDrain(timeout time.Duration, log *slog.Logger) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := &h.balancers
	now := time.Now()
	lastTraffic := now
	inFlight := h.inFlight.Load()
	if inFlight == 0 {
		lastTraffic = h.created.Add(time.Duration(h.lastEnded.Load()))
	}
	if !b.left(lastTraffic, now) {
		if b.drain == 0 || now.Sub(b.since) < timeout {
			return 0
		}
		log.Warn("the load balancer has not been seen to leave, and the drain goes on without that", "waited", timeout,
			"in_flight", inFlight, "last_request", now.Sub(lastTraffic).Round(time.Millisecond),
			"checkers", slices.Sorted(maps.Keys(b.checkers)))
		b.gone = true
	}
	return b.drain
}
