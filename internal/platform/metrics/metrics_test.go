package metrics

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAScrapeHasWhatItsSourcesSayJustNow(t *testing.T) {
	var r Registry
	var h Histogram
	for _, d := range []time.Duration{time.Millisecond, 2 * time.Millisecond, time.Minute} {
		h.Time(d)
	}
	r.Add(func(s *Scrape) { s.Histogram("wait_seconds", "Waits.", "app").PutHistogram(&h, Seconds, "a\"\n\xff") })
	remove := r.Add(func(s *Scrape) { s.Counter("gone_total", "Leaves.").Put(3) })
	scrape := func() string {
		w := httptest.NewRecorder()
		r.Handler(slog.New(slog.DiscardHandler)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return w.Body.String()
	}

	const app = `app="a\"\n` + "\uFFFD" + `"`
	text := scrape()
	for _, want := range []string{
		"wait_seconds_bucket{" + app + `,le="0.001"} 1`,
		"wait_seconds_bucket{" + app + `,le="10"} 2`, "wait_seconds_bucket{" + app + `,le="+Inf"} 3`,
		"wait_seconds_sum{" + app + "} 60.003", "gone_total 3",
	} {
		if !strings.Contains(text, "\n"+want+"\n") {
			t.Errorf("there is no %s in:\n%s", want, text)
		}
	}
	remove()
	if strings.Contains(scrape(), "gone_total") {
		t.Error("a source that was removed is still asked")
	}
}

// Prometheus calls a source on a goroutine of its own, where net/http would not recover from a panic.
func TestASourceThatPanicsSpoilsNoLaterScrape(t *testing.T) {
	var r Registry
	handler := r.Handler(slog.New(slog.DiscardHandler))
	request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
	remove := r.Add(func(s *Scrape) { s.Gauge("broken", "Lacks its label's value.", "app").Put(1) })
	handler.ServeHTTP(httptest.NewRecorder(), request)
	remove()

	r.Add(func(s *Scrape) { s.Gauge("working", "Works.").Put(1) })
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, request)
	if !strings.Contains(w.Body.String(), "\nworking 1\n") {
		t.Errorf("the next scrape lacks its series:\n%s", w.Body)
	}
}
