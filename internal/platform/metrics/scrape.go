package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Scrape takes the series of one response. Sources may share a family if they give it the same help, and their label
// values differ.
type Scrape struct{ series chan<- prometheus.Metric }

// Family is the series of one name. Its methods take a value for each of its labels.
type Family struct {
	series chan<- prometheus.Metric
	desc   *prometheus.Desc
	kind   prometheus.ValueType
}

// Gauge begins a family of values that go up and down.
func (s *Scrape) Gauge(name, help string, labels ...string) Family {
	return Family{s.series, prometheus.NewDesc(name, help, labels, nil), prometheus.GaugeValue}
}

// Counter begins a family of values that only rise.
func (s *Scrape) Counter(name, help string, labels ...string) Family {
	return Family{s.series, prometheus.NewDesc(name, help, labels, nil), prometheus.CounterValue}
}

// Histogram begins a family of distributions.
func (s *Scrape) Histogram(name, help string, labels ...string) Family {
	return Family{series: s.series, desc: prometheus.NewDesc(name, help, labels, nil)}
}

// Put adds a series to a gauge or a counter.
func (f Family) Put(value float64, labels ...string) {
	f.series <- prometheus.MustNewConstMetric(f.desc, f.kind, value, validUTF8(labels)...)
}

// PutBool adds a 1 or a 0.
func (f Family) PutBool(yes bool, labels ...string) {
	if yes {
		f.Put(1, labels...)
	} else {
		f.Put(0, labels...)
	}
}

// PutHistogram adds a series to a histogram.
func (f Family) PutHistogram(h *Histogram, scale *Scale, labels ...string) {
	var count uint64
	cumulative := make(map[float64]uint64, buckets)
	for i, bound := range scale.bounds {
		count += h.counts[i].Load()
		cumulative[float64(bound)/scale.unit] = count
	}
	count += h.counts[buckets].Load()
	sum := float64(h.sum.Load()) / scale.unit
	f.series <- prometheus.MustNewConstHistogram(f.desc, count, sum, cumulative, validUTF8(labels)...)
}

// validUTF8 repairs label values in place. A name that came through the BBS API may have any bytes, and the library
// refuses those.
func validUTF8(values []string) []string {
	for i, value := range values {
		values[i] = strings.ToValidUTF8(value, "\uFFFD")
	}
	return values
}
