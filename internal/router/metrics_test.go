package router

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestARetryAndAFailureCountForTheirApp(t *testing.T) {
	r := newRig(t, func(l *limits) { l.refused = 0 })
	f := &r.table.apps["web"].counter.figures
	r.add("dead", nowhere)
	alive := r.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	serve := func() {
		r.front.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://web.test/", nil))
	}
	serve()
	r.drop(alive.address)
	serve()

	got := [...]uint64{f.classes[4].Load(), f.classes[5].Load(), f.retries.Load(), f.faults[faultUnreachable].Load(), uint64(f.inFlight.Load())}
	equal(t, "4xx, 5xx, retries, unreachable and in flight", got, [...]uint64{1, 1, 1, 1, 0})
}

func TestCountingARequestAllocatesNothing(t *testing.T) {
	r := newRig(t)
	x := r.front.proxy.newExchange(nil, nil)
	x.app, x.status = r.table.apps["web"], http.StatusOK
	equal(t, "allocations", testing.AllocsPerRun(10, x.record), 0)
}

func BenchmarkRecord(b *testing.B) {
	r := newRig(b)
	x := r.front.proxy.newExchange(nil, nil)
	x.app, x.status = r.table.apps["web"], http.StatusOK
	for b.Loop() {
		x.began = clock()
		x.record()
	}
}
