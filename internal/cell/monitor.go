package cell

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// monitor runs the probes of one instance.
type monitor struct {
	// ready and live deliver what each check found.
	ready, live chan probe.Result
	cancel      context.CancelFunc
	probes      sync.WaitGroup
}

// monitor starts the probes. The ready probe makes its first check at once, and the liveness probe one
// period after the instance has first been ready.
func (a *agent) monitor(ctx context.Context, n note, started time.Duration) *monitor {
	m := &monitor{ready: make(chan probe.Result), live: make(chan probe.Result)}
	ctx, m.cancel = context.WithCancel(ctx)
	m.probes.Go(func() {
		ready, live := n.Checks.GetReady(), n.Checks.GetLive()
		checked := ready.GetCheck() != nil || n.AwaitPort || n.Lodging.Listens
		switch {
		case !checked:
			settle(ctx, n.Health.WasReady, started, m.ready)
		case !n.Health.WasReady:
			a.probeEagerly(ctx, &n, started, m.ready)
		default:
			a.probe(ctx, ready, &n, m.ready)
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

func settle(ctx context.Context, wasReady bool, started time.Duration, results chan<- probe.Result) {
	if left := started + settleTime - process.Uptime(); left > 0 && !wasReady {
		deliver(ctx, results, probe.Result{
			Problem: "it has no check, so it is ready once it has lived " + settleTime.String(),
		})
		wait.For(ctx, left)
	}
	deliver(ctx, results, probe.Result{})
}

func (a *agent) probeEagerly(ctx context.Context, n *note, started time.Duration, results chan<- probe.Result) {
	a.starting.Add(1)
	defer a.starting.Add(-1)
	ready := n.Checks.GetReady()
	for !a.probe(ctx, ready, n, results) {
		if !wait.For(ctx, eagerPause(ready, process.Uptime()-started, a.starting.Load())) {
			return
		}
	}
}

func (a *agent) probeSteadily(ctx context.Context, p *model.Probe, n note, results chan<- probe.Result) {
	for wait.For(ctx, p.GetEvery().AsDuration()) {
		a.probe(ctx, p, &n, results)
	}
}

// probe makes one check, and notes the host that passed for the next to begin with.
func (a *agent) probe(ctx context.Context, p *model.Probe, n *note, results chan<- probe.Result) (passed bool) {
	result, err := a.check(ctx, p, *n)
	if err != nil {
		return false
	}
	n.Health.Host = cmp.Or(result.Host, n.Health.Host)
	deliver(ctx, results, result)
	return result.Problem == ""
}

func deliver(ctx context.Context, results chan<- probe.Result, result probe.Result) {
	select {
	case results <- result:
	case <-ctx.Done():
	}
}
