package program

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/cell/probe"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// defaultEvery is the pause between runs of a monitor, and between checks that name none.
	defaultEvery   = 2 * time.Second
	defaultTimeout = time.Second
)

// healthCheck is a check or the monitor.
type healthCheck struct {
	// run returns an error if there is no verdict.
	run func(context.Context) (probe.Result, error)
	// Until its first pass, the pause between runs grows from shortest. After that it is every.
	shortest, every time.Duration
}

// health turns the checks' verdicts into a status.
type health struct {
	*supervisor
	mu      sync.Mutex
	status  Status
	started bool
}

// watch returns when ctx ends, or the program has failed for good.
func (h *health) watch(parent context.Context, started <-chan struct{}) {
	if !wait.On(parent, started) {
		return
	}
	live, what := h.checks(h.Program.GetChecks()), "a check"
	if len(live) == 0 && h.Program.GetMonitor() != nil {
		live, what = []healthCheck{h.monitor()}, "its monitor"
	}
	if !h.awaitStart(parent, live) {
		return
	}
	h.started = true // No other goroutine of its own runs just now.
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	var checks sync.WaitGroup
	for _, check := range live {
		checks.Go(func() {
			for wait.For(ctx, check.every) {
				if result, err := check.run(ctx); err == nil && result.Problem != "" {
					h.set(ctx, Status{Phase: NotLive, Reason: "failed " + what + ": " + result.Problem})
					cancel()
				}
			}
		})
	}
	h.watchReadiness(ctx, h.checks(h.Program.GetReadyChecks()))
	checks.Wait()
}

// awaitStart reports whether each check passed in time.
func (h *health) awaitStart(parent context.Context, checks []healthCheck) bool {
	ctx, cancel := context.WithCancel(parent)
	var timer sync.WaitGroup
	defer timer.Wait()
	defer cancel()
	if h.StartTimeout > 0 {
		timer.Go(func() {
			h.downloads.await(ctx, h.StartTimeout)
			cancel()
		})
	}
	for _, check := range checks {
		last := "it has not answered"
		passed := check.runUntilPass(ctx, func(result probe.Result) {
			last = result.Problem
			h.set(ctx, Status{Phase: NotReady, Reason: last})
		})
		if !passed {
			h.set(parent, Status{
				Phase:  StartTimeout,
				Reason: fmt.Sprintf("was not ready within %s: %s", h.StartTimeout, last),
			})
			return false
		}
	}
	return true
}

func (h *health) watchReadiness(ctx context.Context, checks []healthCheck) {
	if len(checks) == 0 {
		h.set(ctx, Status{Phase: Ready})
		return
	}
	var mu sync.Mutex
	results := slices.Repeat([]probe.Result{{Problem: "a ready check has not answered"}}, len(checks))
	var all sync.WaitGroup
	for i, check := range checks {
		found := func(result probe.Result) {
			mu.Lock()
			defer mu.Unlock()
			results[i] = result
			h.set(ctx, readiness(results))
		}
		all.Go(func() {
			if check.runUntilPass(ctx, found) {
				found(probe.Result{})
			}
			for wait.For(ctx, check.every) {
				if result, err := check.run(ctx); err == nil {
					found(result)
				}
			}
		})
	}
	all.Wait()
}

// readiness sums up the last result of each ready check. A failure outweighs a timeout.
func readiness(results []probe.Result) Status {
	status := Status{Phase: Ready}
	for _, result := range results {
		if result.Problem != "" && (status.Phase == Ready || status.TimedOut && !result.TimedOut) {
			status = Status{Phase: NotReady, Reason: result.Problem, TimedOut: result.TimedOut}
		}
	}
	return status
}

// set saves a changed status. It tries again while the disk is full.
func (h *health) set(ctx context.Context, status Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	unchanged := h.status.Phase == status.Phase && h.status.Reason == status.Reason && h.status.Started == h.started
	if ctx.Err() != nil || h.status.Phase == NotLive || unchanged {
		return
	}
	status.Started = h.started
	h.status = status
	for h.folder.saveStatus(status) != nil {
		if !wait.For(ctx, time.Second) {
			return
		}
	}
}

// runUntilPass runs a check until it passes, with pauses that add about an eighth to the wait.
func (check healthCheck) runUntilPass(ctx context.Context, failed func(probe.Result)) (passed bool) {
	for begun := time.Now(); ; {
		if result, err := check.run(ctx); err == nil && result.Problem == "" {
			return true
		} else if err == nil {
			failed(result)
		}
		if !wait.For(ctx, min(max(time.Since(begun)/8, check.shortest), 500*time.Millisecond)) {
			return false
		}
	}
}

func (s *supervisor) checks(specs []*model.Check) []healthCheck {
	var checks []healthCheck
	for _, spec := range specs {
		address, known := s.Ports[spec.GetPort()]
		c := probe.Check{
			Address:    address,
			Variable:   "PORT",
			Path:       spec.GetHttp(),
			LastStatus: 299,
			Timeout:    orDefault(spec.GetTimeout().AsDuration(), defaultTimeout),
		}
		if spec.GetPort() != "" {
			c.Variable = model.PortVariable(spec.GetPort())
		}
		check := healthCheck{
			run:      c.Run,
			shortest: 10 * time.Millisecond,
			every:    max(orDefault(spec.GetEvery().AsDuration(), defaultEvery), model.MinDuration),
		}
		if !known {
			check.run = func(context.Context) (probe.Result, error) {
				return probe.Result{Problem: fmt.Sprintf("it has no port %q", spec.GetPort())}, nil
			}
		}
		checks = append(checks, check)
	}
	return checks
}

func orDefault(length, fallback time.Duration) time.Duration { return cmp.Or(max(length, 0), fallback) }

// monitor discards its output, which would drown the program's own.
func (s *supervisor) monitor() healthCheck {
	p := executor{supervisor: s, stdout: s.null, stderr: s.null, spawned: func() {}, clock: new(downloadClock)}
	return healthCheck{
		shortest: 50 * time.Millisecond,
		every:    defaultEvery,
		run: func(ctx context.Context) (probe.Result, error) {
			if err := p.execute(ctx, s.Program.GetMonitor()); err != nil {
				return probe.Result{Problem: err.Error()}, ctx.Err()
			}
			return probe.Result{}, ctx.Err()
		},
	}
}

// downloadClock tells how long there has been no download.
type downloadClock struct {
	mu     sync.Mutex
	active int
	last   time.Time
}

func (c *downloadClock) begin() (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.active--
		c.last = time.Now()
	}
}

// await returns when ctx ends, or once length has passed with no download.
func (c *downloadClock) await(ctx context.Context, length time.Duration) {
	for left := length; left > 0 && wait.For(ctx, left); {
		c.mu.Lock()
		left = length
		if c.active == 0 {
			left -= time.Since(c.last)
		}
		c.mu.Unlock()
	}
}
