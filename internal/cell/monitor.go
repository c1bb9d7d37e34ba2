package cell

import (
	"context"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/process"
	"github.com/belay-run/belay/internal/wait"
)

// monitor runs the probes of one instance.
type monitor struct {
	// ready and live deliver the problem that each check found, which is empty for a pass.
	ready, live chan string
	cancel      context.CancelFunc
	probes      sync.WaitGroup
}

// monitor starts the probes. The ready probe makes its first check at once, and the liveness probe one
// period after the instance has first been ready.
func (a *agent) monitor(ctx context.Context, n note, started time.Duration) *monitor {
	m := &monitor{ready: make(chan string), live: make(chan string)}
	ctx, m.cancel = context.WithCancel(ctx)
	m.probes.Go(func() {
		ready, live := n.Checks.GetReady(), n.Checks.GetLive()
		checked := ready.GetCheck() != nil || n.AwaitPort || n.Lodging.Listens
		switch {
		case !checked:
			settle(ctx, n.Health.WasReady, started, m.ready)
		case !n.Health.WasReady:
			a.probeEagerly(ctx, n, started, m.ready)
		default:
			a.probe(ctx, ready, n, m.ready)
		}
		if live != nil {
			m.probes.Go(func() { a.probeSteadily(ctx, live, n, m.live) })
		}
		if checked {
			a.probeSteadily(ctx, ready, n, m.ready)
		}
	})
	return m
}

func (m *monitor) stop() {
	m.cancel()
	m.probes.Wait()
}

func settle(ctx context.Context, wasReady bool, started time.Duration, results chan<- string) {
	if left := started + settleTime - process.Uptime(); left > 0 && !wasReady {
		deliver(ctx, results, "it has no check, so it is ready once it has lived "+settleTime.String())
		wait.For(ctx, left)
	}
	deliver(ctx, results, "")
}

func (a *agent) probeEagerly(ctx context.Context, n note, started time.Duration, results chan<- string) {
	a.starting.Add(1)
	defer a.starting.Add(-1)
	probe := n.Checks.GetReady()
	for !a.probe(ctx, probe, n, results) {
		if !wait.For(ctx, eagerPause(probe, process.Uptime()-started, a.starting.Load())) {
			return
		}
	}
}

func (a *agent) probeSteadily(ctx context.Context, probe *model.Probe, n note, results chan<- string) {
	for wait.For(ctx, probe.GetEvery().AsDuration()) {
		a.probe(ctx, probe, n, results)
	}
}

func (a *agent) probe(ctx context.Context, probe *model.Probe, n note, results chan<- string) (passed bool) {
	problem, err := a.check(ctx, probe, n)
	if err != nil {
		return false
	}
	deliver(ctx, results, problem)
	return problem == ""
}

func deliver(ctx context.Context, results chan<- string, problem string) {
	select {
	case results <- problem:
	case <-ctx.Done():
	}
}
