package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// parts runs some parts of a daemon. Its context ends with the daemon's, or with the first part that fails.
type parts struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	started []part
}

type part struct {
	stop context.CancelCauseFunc
	done chan error
}

func newParts(ctx context.Context) *parts {
	p := new(parts)
	p.ctx, p.fail = context.WithCancelCause(ctx)
	return p
}

// start runs a part, which calls ready when it serves. The returned channel is closed then.
func (p *parts) start(run func(ctx context.Context, ready func()) error) <-chan struct{} {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(p.ctx))
	started := part{stop, make(chan error, 1)}
	p.started = append(p.started, started)
	ready := make(chan struct{})
	go func() {
		err := run(ctx, sync.OnceFunc(func() { close(ready) }))
		if err != nil && ctx.Err() == nil {
			p.fail(err)
			err = nil
		}
		started.done <- err
	}()
	return ready
}

// await returns nil once these parts are ready, or what has ended the daemon first. Nil stands for no part.
func (p *parts) await(all ...<-chan struct{}) error {
	for _, ready := range all {
		if ready == nil {
			continue
		}
		select {
		case <-ready:
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
	}
	return nil
}

// stop ends the parts one by one, the last first, giving them cause. It returns what went wrong in that.
func (p *parts) stop(cause error) error {
	p.fail(nil)
	var failures error
	for _, part := range slices.Backward(p.started) {
		part.stop(cause)
		if err := <-part.done; !errors.Is(err, context.Canceled) {
			failures = errors.Join(failures, err)
		}
	}
	p.started = nil
	return failures
}
