// Package metrics serves a process's metrics to Prometheus.
//
// It stores no series. Each component counts in its own atomics, and is asked for them at a scrape. So a series lasts
// just as long as the thing that it describes, and counting needs no lookup.
package metrics

import (
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Source adds a component's series to a scrape.
type Source func(*Scrape)

// Registry is a prometheus.Collector for the components that are running. A nil one ignores what is added.
type Registry struct {
	// sources has a *Source for each key. Prometheus's own registry cannot remove a collector like these, whose
	// series are not known in advance.
	sources sync.Map
	// scraping lets sources keep things from one scrape to the next without locks of their own.
	scraping sync.Mutex
}

// Add includes a source in each scrape until remove is called.
func (r *Registry) Add(source Source) (remove func()) {
	if r == nil {
		return func() {}
	}
	r.sources.Store(&source, nil)
	return func() { r.sources.Delete(&source) }
}

// Describe announces nothing, which makes this an unchecked collector.
func (*Registry) Describe(chan<- *prometheus.Desc) {}

// Collect asks each source for its series.
func (r *Registry) Collect(series chan<- prometheus.Metric) {
	r.scraping.Lock()
	defer r.scraping.Unlock()
	for source := range r.sources.Range {
		(*source.(*Source))(&Scrape{series})
	}
}

// Handler serves /metrics, with the Go runtime's and the process's own metrics too.
func (r *Registry) Handler(log *slog.Logger) http.Handler {
	const maxScrapes = 8
	all := prometheus.NewRegistry()
	all.MustRegister(r, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(all, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	}))
	mux.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	return mux
}
