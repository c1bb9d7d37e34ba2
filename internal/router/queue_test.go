package router

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

func waitsLong(l *limits) { l.crashWait, l.refusedWait = time.Hour, time.Hour }

// dropOnlyTarget takes away web's only target.
func (r *rig) dropOnlyTarget(arriving bool) {
	r.add("gone", deadAddress(r.t))
	r.explain("it is starting", arriving)
	r.drop("gone")
}

func (r *rig) explain(reason string, arriving bool) {
	web := routed("web", "web.test")
	web.Reason, web.Arriving = reason, arriving
	r.table.apply(&message{Apps: []*apiv1.RoutedApp{web}})
}

func TestTheRoutersOwnRepliesAreSafeText(t *testing.T) {
	r := newRig(t, waitsLong)
	r.explain("it is\r\n\x1b[2Jstarting", true) // It never had a target, so nothing waits.
	got := r.get("/")
	equal(t, "reply", got.String(), "503 The app has no ready instance: it is   [2Jstarting.")
	equal(t, "Retry-After", got.header.Get("Retry-After"), "1")

	got = r.dial("GET /<script> HTTP/1.1\r\nHost: other.test\r\n\r\n").reply()
	equal(t, "reply", got.String(), "404 No app has a route for this host.")
	equal(t, "type", got.header.Get("Content-Type")+", "+got.header.Get("X-Content-Type-Options"),
		"text/plain; charset=utf-8, nosniff")

	r.dropOnlyTarget(false)
	equal(t, "status with nothing arriving", r.get("/").status, http.StatusServiceUnavailable)
	r.expectCounts(0, 2)
}

func TestARequestIsQueuedUntilATargetComes(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		r.dropOnlyTarget(true)
		body := pattern(1 << 20)
		done := r.start(r.request(http.MethodPost, "/", strings.NewReader(body)))
		r.awaitQueued(1)
		r.serve(echoes)
		equal(t, "the body came back", receive(t, done).body == body, true)
		r.expectCounts(1, 0)
	}, waitsLong)
}

func TestARequestIsQueuedWhenItsRouteMovesToAStartingApp(t *testing.T) {
	r := newRig(t, waitsLong)
	r.serve(says("old"))
	next := routed("next", "web.test")
	next.Arriving = true
	r.table.apply(&message{Complete: true, Apps: []*apiv1.RoutedApp{next}})
	done := r.start(r.request(http.MethodGet, "/", nil))
	r.awaitQueued(1)
	r.table.apply(&message{
		Targets: []*apiv1.Target{{App: "next", Id: "n", Address: newBackend(t, says("new")).address}},
	})
	equal(t, "reply", receive(t, done).String(), "200 new")
}

func TestAQueuedRequestStopsWaiting(t *testing.T) {
	r := newRig(t, waitsLong)
	r.dropOnlyTarget(true)
	q := r.request(http.MethodGet, "/", nil)
	ctx, cancel := context.WithCancel(q.Context())
	left, stayed := r.start(q.WithContext(ctx)), r.start(q)
	r.awaitQueued(2)
	cancel()
	receive(t, left)
	r.awaitQueued(1)
	r.explain("it keeps crashing", false)
	equal(t, "reply", receive(t, stayed).String(), "503 The app has no ready instance: it keeps crashing.")
	r.expectCounts(0, 1)

	r = newRig(t, func(l *limits) { l.crashWait = 20 * time.Millisecond })
	r.dropOnlyTarget(true)
	equal(t, "status once the window has closed", r.get("/").status, http.StatusServiceUnavailable)
}

func TestQueuedRequestsAreBounded(t *testing.T) {
	for _, bound := range []func(*limits){
		func(l *limits) { l.maxQueued = 1 }, func(l *limits) { l.maxQueuedPerApp = 1 },
	} {
		r := newRig(t, waitsLong, bound)
		r.dropOnlyTarget(true)
		queued := r.start(r.request(http.MethodGet, "/", nil))
		r.awaitQueued(1)
		equal(t, "the status of one too many", r.get("/").status, http.StatusServiceUnavailable)
		r.serve(says("hi"))
		equal(t, "reply", receive(t, queued).String(), "200 hi")
	}
}

func TestARequestIsQueuedWhenEveryTargetRefuses(t *testing.T) {
	r := newRig(t, waitsLong)
	r.add("dead", deadAddress(t))
	done := r.start(r.request(http.MethodPost, "/", strings.NewReader("body")))
	r.awaitQueued(1)
	r.explain("it crashed", true)
	r.drop("dead")
	r.serve(echoes)
	equal(t, "reply", receive(t, done).String(), "200 body")
	r.expectCounts(1, 0)

	r = newRig(t, func(l *limits) { l.refusedWait = 10 * time.Millisecond })
	r.add("dead", deadAddress(t))
	equal(t, "reply", r.get("/").String(), "502 No instance of the app accepted a connection.")
	r.expectCounts(0, 1)
}

func TestWithoutATableARequestGetsAnAnswer(t *testing.T) {
	limits := defaultLimits()
	limits.firstTable = time.Millisecond
	response := httptest.NewRecorder()
	newFrontend(newTable(limits), nil, limits, slog.New(slog.DiscardHandler)).ServeHTTP(response,
		httptest.NewRequest(http.MethodGet, "http://web.test/", nil))
	equal(t, "reply", fmt.Sprint(response.Code, " ", response.Body),
		"503 This router has yet to get its routes from a server.\n")
}
