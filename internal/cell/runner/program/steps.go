package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

var errStopped = errors.New("it was stopped")

// executor carries out steps.
type executor struct {
	*supervisor
	stdout, stderr *os.File
	// spawned is called whenever a run step has its process.
	spawned func()
	// detached, if set, takes over what a run step that succeeded has left running.
	detached func(*process.Tree)
	clock    *downloadClock
}

// execute returns once all of a step's processes have gone, or detached. The end of ctx stops it. A nil step succeeds.
func (e executor) execute(ctx context.Context, step *model.Step) error {
	if ctx.Err() != nil {
		return errStopped
	}
	switch kind := step.GetKind().(type) {
	case *model.Step_Run:
		return e.runProcess(ctx, kind.Run)
	case *model.Step_Download:
		return e.transfer(ctx, "Download", kind.Download.GetName(), func() (int64, error) {
			return e.download(ctx, kind.Download)
		})
	case *model.Step_Upload:
		return e.transfer(ctx, "Upload", kind.Upload.GetName(), func() (int64, error) {
			return e.upload(ctx, kind.Upload)
		})
	case *model.Step_Serial:
		for _, step := range kind.Serial.GetSteps() {
			if err := e.execute(ctx, step); err != nil {
				return err
			}
		}
		return nil
	case *model.Step_Parallel:
		return e.parallel(ctx, kind.Parallel.GetSteps())
	case *model.Step_Codependent:
		return e.codependent(ctx, kind.Codependent.GetSteps())
	case *model.Step_Timeout:
		return e.withTimeout(ctx, kind.Timeout.GetTimeout().AsDuration(), kind.Timeout.GetStep())
	case *model.Step_Attempt:
		if err := e.execute(ctx, kind.Attempt); ctx.Err() != nil {
			return err // A stop is not the step's own failure.
		}
		return nil
	case *model.Step_Announce:
		return e.announce(ctx, kind.Announce)
	}
	if step != nil && len(step.ProtoReflect().GetUnknown()) > 0 {
		return errors.New("this cell does not know one of its kinds of step; upgrade the cell")
	}
	return nil
}

// parallel gives the failures in the order of the steps, so that the reason is the same each time.
func (e executor) parallel(ctx context.Context, steps []*model.Step) error {
	outcomes := make([]error, len(steps))
	var all sync.WaitGroup
	for i, step := range steps {
		all.Go(func() { outcomes[i] = e.execute(ctx, step) })
	}
	all.Wait()
	var failures error
	for _, err := range outcomes {
		if failures != nil && err != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = cmp.Or(err, failures)
	}
	return failures
}

// codependent stops all of the steps once one has ended. That is a failure even if it succeeded.
func (e executor) codependent(ctx context.Context, steps []*model.Step) error {
	all, ctx := errgroup.WithContext(ctx)
	for _, step := range steps {
		all.Go(func() error { return cmp.Or(e.execute(ctx, step), errors.New("a codependent step exited")) })
	}
	return all.Wait()
}

// withTimeout takes a timeout of zero for none.
func (e executor) withTimeout(parent context.Context, timeout time.Duration, step *model.Step) error {
	if timeout <= 0 {
		return e.execute(parent, step)
	}
	exceeded := fmt.Errorf("exceeded %s timeout", timeout)
	ctx, cancel := context.WithTimeoutCause(parent, timeout, exceeded)
	defer cancel()
	err := e.execute(ctx, step)
	if errors.Is(context.Cause(ctx), exceeded) {
		return exceeded
	}
	return err
}

func (e executor) announce(ctx context.Context, step *model.AnnounceStep) error {
	printLine(e.stdout, step.GetStart())
	err := e.execute(ctx, step.GetStep())
	if err == nil {
		printLine(e.stdout, step.GetSuccess())
	} else if step.GetFailure() != "" {
		printLine(e.stderr, step.GetFailure()+": "+err.Error())
	}
	return err
}

func printLine(to *os.File, line string) {
	if line != "" {
		fmt.Fprintln(to, line)
	}
}
