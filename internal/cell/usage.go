package cell

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/cgroup"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// readingLife is how long a reading answers every caller, and readingUse how long it serves as the start of a rate.
	readingLife = time.Second
	readingUse  = 20 * time.Second
	// glance is how long a rate is measured for when there is no such reading.
	glance = 200 * time.Millisecond
)

// meter measures the instances when somebody asks, and at no other time.
type meter struct {
	mu sync.Mutex
	// born is the process.Uptime of the agent's start.
	born time.Duration
	// base is the reading that rates are taken from.
	base, last reading
	// spent is the CPU time by app, which unlike a reading's does not fall when an instance ends.
	spent map[string]time.Duration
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
	return max(now.CPU-before.CPU, 0).Seconds() / max(to.at-since, glance).Seconds()
}

// measure brings the last reading up to date. It needs the meter's lock.
func (a *agent) measure() error {
	m := &a.meter
	records := a.running()
	isNew := func(r metered) bool {
		_, has := m.last.samples[r.Instance]
		return !has
	}
	if process.Uptime()-m.last.at < readingLife && !slices.ContainsFunc(records, isNew) {
		return nil
	}
	next, err := takeReading(records)
	if err != nil {
		return err
	}
	m.add(next)
	return nil
}

func (m *meter) add(next reading) {
	spent := map[string]time.Duration{}
	for id, s := range next.samples {
		if _, begun := spent[s.app]; !begun {
			spent[s.app] = m.spent[s.app]
		}
		// An earlier agent has counted an adopted instance's past, and Prometheus would take it for a burst.
		if before, known := m.last.samples[id]; known || s.started >= m.born {
			spent[s.app] += max(s.CPU-before.CPU, 0)
		}
	}
	if next.at-m.last.at >= glance { // A new instance may bring two readings too close for a rate.
		m.base = m.last
	}
	m.last, m.spent = next, spent
}

func takeReading(records []metered) (reading, error) {
	subjects := make([]process.Subject, len(records))
	for i, r := range records {
		subjects[i] = process.Subject{Root: r.Root, Init: r.Container.Init}
	}
	usages, err := process.Measure(subjects)
	if err != nil {
		return reading{}, fmt.Errorf("cannot read the machine's processes: %w", err)
	}
	next := reading{at: process.Uptime(), samples: make(map[string]sample, len(records))}
	for i, r := range records {
		if memory, ok := groupOf(r.Record).Memory(); ok {
			usages[i].Memory = memory
		}
		next.samples[r.Instance] = sample{Usage: usages[i], app: r.app, started: r.Started}
	}
	return next, nil
}

// groupOf is the cgroup that an instance has to itself, or none.
func groupOf(r keeper.Record) cgroup.Group {
	if r.Group.Dir == "" && r.Contained() {
		if g, err := cgroup.OfProcess(r.Container.Init.PID); err == nil && strings.HasSuffix(g.Dir, r.Instance) {
			return g
		}
	}
	return r.Group
}

func (a *agent) usage(ctx context.Context) (*apiv1.CellUsage, error) {
	m := &a.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := a.measure(); err != nil {
		return nil, err
	}
	if m.base.samples == nil || m.last.at-m.base.at > readingUse {
		if !wait.For(ctx, glance) {
			return nil, context.Cause(ctx)
		}
		next, err := takeReading(a.running())
		if err != nil {
			return nil, err
		}
		m.add(next)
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

// metered is a running instance or task, with the app that it counts for.
type metered struct {
	keeper.Record
	app string
}

// running leaves out what a starting agent has yet to adopt, whose app it cannot tell.
func (a *agent) running() (all []metered) {
	records := a.keeper.Records()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range records {
		if in := a.instances[r.Instance]; in != nil && !r.Ended && r.Leader.PID != 0 {
			all = append(all, metered{r, in.countsFor})
		}
	}
	return all
}

func (a *agent) answerUsage(ctx context.Context, s *answer) error {
	usage, err := a.usage(ctx)
	if err != nil {
		return err
	}
	return s.send(&apiv1.AnswerRequest{Message: &apiv1.AnswerRequest_Usage{Usage: usage}})
}
