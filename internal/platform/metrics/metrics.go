// Package metrics serves a process's figures to Prometheus.
//
// It keeps no series. Each part counts in its own atomics, and is asked for them at a scrape, so a series
// lasts just as long as the thing that it describes, and counting takes no lookup.
//
// It imports no other package of belay.
package metrics

import (
	"cmp"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Source adds a part's series to a scrape.
type Source func(*Scrape)

// Registry has the sources of the parts that run just now. A nil one takes any and asks none.
type Registry struct {
	mu      sync.Mutex
	sources []*Source
	// scraping lets sources keep things from one scrape to the next without locks of their own.
	scraping sync.Mutex
}

// Add has a source asked until remove is called.
func (r *Registry) Add(source Source) (remove func()) {
	if r == nil {
		return func() {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources = append(r.sources, &source)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sources = slices.DeleteFunc(r.sources, func(s *Source) bool { return s == &source })
	}
}

// Gather implements prometheus.Gatherer, and adds the Go runtime's and the process's own figures.
func (r *Registry) Gather() ([]*dto.MetricFamily, error) {
	r.mu.Lock()
	sources := slices.Clone(r.sources)
	r.mu.Unlock()

	r.scraping.Lock()
	defer r.scraping.Unlock()
	scrape := &Scrape{families: map[string]*dto.MetricFamily{}}
	for _, source := range sources {
		(*source)(scrape)
	}
	families, err := prometheus.DefaultGatherer.Gather()
	families = slices.AppendSeq(families, maps.Values(scrape.families))
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return families, err
}

// Handler serves /metrics.
func (r *Registry) Handler(log *slog.Logger) http.Handler {
	const mostScrapes = 8
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: mostScrapes,
	}))
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	return mux
}
