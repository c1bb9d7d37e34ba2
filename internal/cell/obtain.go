package cell

import (
	"context"
	"sync"

	"github.com/belay-run/belay/internal/apiv1"
)

// obtain gets what an instance runs from, which may take long, and holds it until done is called. It gives
// up when the instance is no longer wanted, and reports false if it has concluded the instance.
func (in *instance) obtain(ctx context.Context) (done func(), ok bool) {
	spec := in.ordered().spec
	if spec.GetSource() == nil {
		return func() {}, true
	}
	err := in.whileWanted(ctx, func(ctx context.Context) (err error) {
		done, err = in.agent.sources.fetch(ctx, spec.GetSource())
		return err
	})
	if err == nil {
		return done, true
	}
	if ctx.Err() != nil || !in.ordered().wanted() {
		return func() {}, true
	}
	in.conclude(apiv1.Condition_CONDITION_EXITED, err.Error())
	return func() {}, false
}

// whileWanted ends do's context when the server releases the instance, or no longer has it.
func (in *instance) whileWanted(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		for in.ordered().wanted() && ctx.Err() == nil {
			select {
			case <-in.wake:
			case <-ctx.Done():
			}
		}
		cancel()
	})
	return do(ctx)
}
