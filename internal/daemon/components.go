package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/belay-run/belay/internal/platform/wait"
)

// componentGroup runs some components of a daemon. Its context ends with the daemon's, or when the first of them fails.
type componentGroup struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	started []component
}

type component struct {
	stop context.CancelCauseFunc
	done chan error
}

func newComponentGroup(ctx context.Context) *componentGroup {
	g := new(componentGroup)
	g.ctx, g.fail = context.WithCancelCause(ctx)
	return g
}

// start runs a component, which calls ready when it serves. The returned channel is closed then.
func (g *componentGroup) start(run func(ctx context.Context, ready func()) error) <-chan struct{} {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(g.ctx))
	started := component{stop, make(chan error, 1)}
	g.started = append(g.started, started)
	ready := make(chan struct{})
	go func() {
		err := run(ctx, sync.OnceFunc(func() { close(ready) }))
		if err != nil && ctx.Err() == nil {
			g.fail(err)
			err = nil
		}
		started.done <- err
	}()
	return ready
}

// await returns nil once these components are ready, or the error that ended the group first. It skips nil channels.
func (g *componentGroup) await(all ...<-chan struct{}) error {
	for _, ready := range all {
		if ready != nil && !wait.On(g.ctx, ready) {
			return context.Cause(g.ctx)
		}
	}
	return nil
}

// stop cancels the components with cause, one by one in reverse order. It returns their errors.
func (g *componentGroup) stop(cause error) error {
	g.fail(nil)
	var failures error
	for _, part := range slices.Backward(g.started) {
		part.stop(cause)
		if err := <-part.done; !errors.Is(err, context.Canceled) {
			failures = errors.Join(failures, err)
		}
	}
	g.started = nil
	return failures
}
