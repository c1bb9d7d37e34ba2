package cell

import (
	"context"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// minimumAge is how long an instance with no check must live to be ready.
const minimumAge = 2 * time.Second

// prober decides when the probes of one instance run. Each of its goroutines has a copy.
type prober struct {
	*agent
	state   savedState
	updates chan<- healthUpdate
}

// run returns when ctx ends. The ready probe makes its first check at once, and the liveness probe one period after the
// instance has first been ready.
func (p prober) run(ctx context.Context, started time.Duration) {
	state := p.state
	hasCheck := state.Checks.GetReady().GetCheck() != nil || state.AwaitPort || state.Container.Listens
	switch {
	case !hasCheck:
		p.awaitMinimumAge(ctx, started)
	case !state.Health.WasReady:
		p.probeUntilReady(ctx, started)
	default:
		p.probeReady(ctx)
	}
	var liveness sync.WaitGroup
	defer liveness.Wait()
	if state.Checks.GetLive() != nil {
		own := p
		liveness.Go(func() { own.probeLive(ctx) })
	}
	for hasCheck && wait.For(ctx, state.Checks.GetReady().GetEvery().AsDuration()) {
		p.probeReady(ctx)
	}
}

func (p *prober) awaitMinimumAge(ctx context.Context, started time.Duration) {
	if left := started + minimumAge - process.Uptime(); left > 0 && !p.state.Health.WasReady {
		problem := "it has no check, so it is ready once it has lived " + minimumAge.String()
		p.deliverReady(ctx, probe.Result{Problem: problem})
		wait.For(ctx, left)
	}
	p.deliverReady(ctx, probe.Result{})
}

func (p *prober) probeUntilReady(ctx context.Context, started time.Duration) {
	p.starting.Add(1)
	defer p.starting.Add(-1)
	for !p.probeReady(ctx) {
		if !wait.For(ctx, startupInterval(p.state.Checks.GetReady(), process.Uptime()-started, p.starting.Load())) {
			return
		}
	}
}

// startupInterval is the pause between checks of an instance that has never been ready. It adds about an eighth
// to a start, and grows with the number of instances that are starting, which need the processor more.
func startupInterval(p *model.Probe, age time.Duration, starting int64) time.Duration {
	cost, longest := 500*time.Microsecond, 250*time.Millisecond
	if p.GetCommand() != nil {
		cost, longest = 5*time.Millisecond, time.Second
	}
	return min(max(age/8, cost*time.Duration(max(starting, 4))), longest, p.GetEvery().AsDuration())
}

func (p *prober) probeReady(ctx context.Context) (passed bool) {
	result, err := p.check(ctx, p.state.Checks.GetReady())
	if err == nil {
		p.deliverReady(ctx, result)
	}
	return err == nil && result.Problem == ""
}

func (p *prober) deliverReady(ctx context.Context, result probe.Result) {
	ready := p.state.Checks.GetReady()
	deliver(ctx, p.updates, func(h health) health { return h.afterReady(result, ready) })
}

// probeLive runs the liveness probe until ctx ends.
func (p *prober) probeLive(ctx context.Context) {
	live := p.state.Checks.GetLive()
	for wait.For(ctx, live.GetEvery().AsDuration()) {
		if result, err := p.check(ctx, live); err == nil {
			deliver(ctx, p.updates, func(h health) health { return h.afterLive(result.Problem, live) })
		}
	}
}

func deliver(ctx context.Context, updates chan<- healthUpdate, update healthUpdate) {
	select {
	case updates <- update:
	case <-ctx.Done():
	}
}
