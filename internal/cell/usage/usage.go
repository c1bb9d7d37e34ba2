// Package usage measures the CPU time and the memory of a cell's instances, for `belay ps` and for metrics.
//
// It measures only when somebody asks, and reads the machine's processes once for all instances.
package usage

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// cacheTime is how long a reading answers every caller.
	cacheTime = time.Second
	// maxRateInterval is how long a reading can be the start of a rate.
	maxRateInterval = 20 * time.Second
	// minRateInterval is how long a rate is measured for when there is no such reading.
	minRateInterval = 200 * time.Millisecond
)

// Meter keeps the readings that rates and totals are taken from.
type Meter struct {
	running func() []Instance

	mu sync.Mutex
	// created is the process.Uptime of the agent's start.
	created time.Duration
	// base is the reading that rates are taken from.
	base, last reading
	// cpuByApp is the CPU time by app, which unlike a reading's does not fall when an instance ends.
	cpuByApp map[string]time.Duration
}

// NewMeter returns a meter of the instances that running lists.
func NewMeter(running func() []Instance) *Meter {
	return &Meter{running: running, created: process.Uptime()}
}

// reading is the running instances at one time of process.Uptime.
type reading struct {
	at      time.Duration
	samples map[string]sample
}

type sample struct {
	process.Usage
	app     string
	started time.Duration
}

// cores is the rate at which an instance has used CPU time between two readings.
func cores(id string, from, to reading) float64 {
	now, since := to.samples[id], from.at
	before, known := from.samples[id]
	if !known {
		since = now.started
	}
	return max(now.CPU-before.CPU, 0).Seconds() / max(to.at-since, minRateInterval).Seconds()
}

// measure brings the last reading up to date. It needs the meter's lock.
func (m *Meter) measure() error {
	records := m.running()
	isNew := func(r Instance) bool {
		_, has := m.last.samples[r.Instance]
		return !has
	}
	if process.Uptime()-m.last.at < cacheTime && !slices.ContainsFunc(records, isNew) {
		return nil
	}
	return m.read(records)
}

func (m *Meter) add(next reading) {
	cpuByApp := map[string]time.Duration{}
	for id, s := range next.samples {
		if _, begun := cpuByApp[s.app]; !begun {
			cpuByApp[s.app] = m.cpuByApp[s.app]
		}
		// An earlier agent has counted an adopted instance's past, and Prometheus would take it for a burst.
		if before, known := m.last.samples[id]; known || s.started >= m.created {
			cpuByApp[s.app] += max(s.CPU-before.CPU, 0)
		}
	}
	if next.at-m.last.at >= minRateInterval { // A new instance may bring two readings too close for a rate.
		m.base = m.last
	}
	m.last = next
	m.cpuByApp = cpuByApp
}

// read takes a new reading.
func (m *Meter) read(records []Instance) error {
	targets := make([]process.Target, len(records))
	for i, r := range records {
		targets[i] = process.Target{Root: r.Root, Init: r.Container.Init}
	}
	usages, err := process.Measure(targets)
	if err != nil {
		return fmt.Errorf("cannot read the machine's processes: %w", err)
	}
	next := reading{at: process.Uptime(), samples: make(map[string]sample, len(records))}
	for i, r := range records {
		if memory, ok := r.Cgroup().Memory(); ok {
			usages[i].Memory = memory
		}
		next.samples[r.Instance] = sample{Usage: usages[i], app: r.CountsFor, started: r.Started}
	}
	m.add(next)
	return nil
}

// ByInstance gives each instance's usage. With no recent reading, it waits a moment to measure a rate.
func (m *Meter) ByInstance(ctx context.Context) (*apiv1.CellUsage, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.measure(); err != nil {
		return nil, err
	}
	if m.base.samples == nil || m.last.at-m.base.at > maxRateInterval {
		if !wait.For(ctx, minRateInterval) {
			return nil, context.Cause(ctx)
		}
		if err := m.read(m.running()); err != nil {
			return nil, err
		}
	}
	usage := &apiv1.CellUsage{Instances: map[string]*apiv1.Usage{}}
	for id, s := range m.last.samples {
		if s.Processes > 0 {
			usage.Instances[id] = &apiv1.Usage{
				Cpu:        cores(id, m.base, m.last),
				CpuSeconds: s.CPU.Seconds(),
				Memory:     s.Memory,
			}
		}
	}
	return usage, nil
}

// Instance is a running instance or task.
type Instance struct {
	keeper.Record
	// CountsFor is the app whose totals include it.
	CountsFor string
}

// Total is what an app's instances and tasks use together.
type Total struct {
	Instances int
	Memory    int64
	// CPU includes the time of those that have ended.
	CPU time.Duration
}

// ByApp gives the total of each app that has a running instance or task.
func (m *Meter) ByApp() (map[string]Total, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.measure(); err != nil {
		return nil, err
	}
	totals := map[string]Total{}
	for _, s := range m.last.samples {
		sum := totals[s.app]
		totals[s.app] = Total{Instances: sum.Instances + 1, Memory: sum.Memory + s.Memory, CPU: m.cpuByApp[s.app]}
	}
	return totals, nil
}
