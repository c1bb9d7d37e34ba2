package bbs_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/bbs"
	"github.com/belay-run/belay/internal/server/state"
)

// runCallbacks returns a function that stops them, which also runs when the test ends.
func (w *world) runCallbacks(config *tls.Config) func() {
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	running.Go(func() { bbs.RunCallbacks(ctx, w.writer, config, w.log) })
	stop := func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

func (w *world) await(what string, done func(*state.Snapshot) bool) {
	w.t.Helper()
	deadline := time.After(time.Minute)
	for update := w.writer.Since(nil); !done(update.Snapshot); update = w.writer.Since(nil) {
		select {
		case <-update.Outdated:
		case <-deadline:
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (w *world) complete(guid, callback string) {
	w.do("tasks/desire.r2", task(guid, callback))
	w.do("tasks/start", &diego.StartTaskRequest{TaskGuid: guid, CellId: "x"})
	w.do("tasks/complete", &diego.CompleteTaskRequest{TaskGuid: guid, CellId: "x", Result: "4\xff2"})
}

func TestACallbackIsRetriedAndThenItsTaskDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, t.Output())
	statuses, bodies := make(chan int, 3), make(chan string, 3)
	for _, status := range []int{
		http.StatusServiceUnavailable, http.StatusGatewayTimeout, http.StatusInternalServerError,
	} {
		statuses <- status
	}
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- fmt.Sprint(w.now().Task("job").GetState().Word(), " ", r.Header.Get("Content-Type"),
			" ", string(body))
		out.WriteHeader(<-statuses)
	}))
	defer receiver.Close()

	// These complete before the callbacks run, as they would before a restart.
	w.complete("job", receiver.URL)
	w.complete("quiet", "")
	want := fmt.Sprintf(
		`resolving application/json {"task_guid":"job","failed":false,"failure_reason":"",`+
			`"result":"4%s2","annotation":"note","created_at":%d}`,
		"\uFFFD", w.now().Task("job").CreatedAt.AsTime().UnixNano())
	w.runCallbacks(receiver.Client().Transport.(*http.Transport).TLSClientConfig)
	w.await("the task's deletion", func(s *state.Snapshot) bool { return s.Task("job") == nil })
	w.equal([]string{<-bodies, <-bodies, <-bodies, w.now().Task("quiet").GetState().Word()}, want, want, want,
		"completed")
}

func TestAHangingCallbackHoldsUpNeitherOthersNorShutdown(t *testing.T) {
	t.Parallel()
	w := newWorld(t, t.Output())
	hanging := make(chan struct{}, 3)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/hang" {
			hanging <- struct{}{}
			<-r.Context().Done()
		}
	}))
	defer receiver.Close()
	stop := w.runCallbacks(nil)
	defer stop()

	w.complete("stuck", receiver.URL+"/hang")
	<-hanging
	w.complete("job", receiver.URL)
	w.await("the other task's deletion", func(s *state.Snapshot) bool { return s.Task("job") == nil })
	stop()
	if !tasks.Ended(w.now().Task("stuck")) {
		t.Error("a task whose callback was never answered has gone")
	}
}
