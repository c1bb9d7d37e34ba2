package metrics

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// Scrape gathers the series of one answer. Sources may share a family if their labels differ.
type Scrape struct{ families map[string]*dto.MetricFamily }

// Family is the series of one name. Its methods take a value for each of its labels.
type Family struct {
	scrape *Scrape
	name   string
	help   string
	kind   dto.MetricType
	labels []string
}

// Gauge begins a family of values that go up and down.
func (s *Scrape) Gauge(name, help string, labels ...string) Family {
	return Family{s, name, help, dto.MetricType_GAUGE, labels}
}

// Counter begins a family of values that only rise.
func (s *Scrape) Counter(name, help string, labels ...string) Family {
	return Family{s, name, help, dto.MetricType_COUNTER, labels}
}

// Histogram begins a family of distributions.
func (s *Scrape) Histogram(name, help string, labels ...string) Family {
	return Family{s, name, help, dto.MetricType_HISTOGRAM, labels}
}

// Put adds a series to a gauge or a counter.
func (f Family) Put(value float64, labels ...string) {
	if f.kind == dto.MetricType_COUNTER {
		f.add(labels).Counter = &dto.Counter{Value: &value}
	} else {
		f.add(labels).Gauge = &dto.Gauge{Value: &value}
	}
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
	buckets := make([]*dto.Bucket, len(scale.bounds))
	for i, bound := range scale.bounds {
		count += h.counts[i].Load()
		buckets[i] = &dto.Bucket{UpperBound: new(float64(bound) / scale.unit), CumulativeCount: new(count)}
	}
	count += h.counts[len(scale.bounds)].Load()
	f.add(labels).Histogram = &dto.Histogram{
		SampleCount: &count,
		SampleSum:   new(float64(h.sum.Load()) / scale.unit),
		Bucket:      buckets,
	}
}

func (f Family) add(values []string) *dto.Metric {
	family := f.scrape.families[f.name]
	if family == nil {
		family = &dto.MetricFamily{Name: new(f.name), Help: new(f.help), Type: new(f.kind)}
		f.scrape.families[f.name] = family
	}
	metric := &dto.Metric{Label: make([]*dto.LabelPair, len(f.labels))}
	for i := range f.labels {
		// One bad byte in a name that came through the BBS API would have Prometheus refuse the whole scrape.
		metric.Label[i] = &dto.LabelPair{Name: &f.labels[i], Value: new(strings.ToValidUTF8(values[i], "\uFFFD"))}
	}
	slices.SortFunc(metric.Label, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
	family.Metric = append(family.Metric, metric)
	return metric
}
