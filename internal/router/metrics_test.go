package router

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/belay-run/belay/internal/router/accesslog"
)

func TestARetryAndAFailureCountForTheirApp(t *testing.T) {
	r := newRig(t, func(l *limits) { l.refusedWait = 0 })
	f := &r.table.apps["web"].counter.appMetrics
	r.add("dead", nowhere)
	alive := r.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	serve := func() {
		r.frontend.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://web.test/", nil))
	}
	serve()
	r.drop(alive.address)
	serve()

	got := [...]uint64{
		f.classes[4].Load(), f.classes[5].Load(), f.retries.Load(), f.faults[faultUnreachable].Load(),
		uint64(f.inFlight.Load()),
	}
	equal(t, "4xx, 5xx, retries, unreachable and in flight", got, [...]uint64{1, 1, 1, 1, 0})
}

func TestTheLogHasARefusalsWaitAndNoBodyThatWasNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		quiet, limits := slog.New(slog.DiscardHandler), defaultLimits()
		f := newFrontend(newTable(limits), nil, limits, quiet)
		f.access = accesslog.New(writer, quiet)
		defer f.access.Close()
		f.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodHead, "http://web.test/", nil))

		type line struct{ Status, Bytes, Duration float64 }
		var got line
		if err := json.NewDecoder(reader).Decode(&got); err != nil {
			t.Fatal(err)
		}
		equal(t, "the line", got, line{Status: http.StatusServiceUnavailable, Duration: limits.firstTable.Seconds()})
	})
}

func TestCountingARequestAllocatesNothing(t *testing.T) {
	r := newRig(t)
	x := r.frontend.newExchange(nil, nil)
	x.app, x.status = r.table.apps["web"], http.StatusOK
	equal(t, "allocations", testing.AllocsPerRun(10, x.record), 0)
}

func BenchmarkRecord(b *testing.B) {
	r := newRig(b)
	x := r.frontend.newExchange(nil, nil)
	x.app, x.status = r.table.apps["web"], http.StatusOK
	for b.Loop() {
		x.began = clock()
		x.record()
	}
}
