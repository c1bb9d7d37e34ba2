package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

var errStopped = errors.New("it was stopped")

// performer carries out steps.
type performer struct {
	*supervisor
	stdout, stderr *os.File
	// spawned is called whenever a run step has its process.
	spawned func()
	// detached, if set, takes over what a run step that succeeded has left running.
	detached func(*process.Tree)
	clock    *downloadClock
}

// perform returns once all of a step's processes have gone, or detached. The end of ctx stops it. A nil step succeeds.
func (p performer) perform(ctx context.Context, step *model.Step) error {
	if ctx.Err() != nil {
		return errStopped
	}
	switch kind := step.GetKind().(type) {
	case *model.Step_Run:
		return p.runProcess(ctx, kind.Run)
	case *model.Step_Download:
		return p.transfer(ctx, "Download", kind.Download.GetName(), func() (int64, error) {
			return p.download(ctx, kind.Download)
		})
	case *model.Step_Upload:
		return p.transfer(ctx, "Upload", kind.Upload.GetName(), func() (int64, error) {
			return p.upload(ctx, kind.Upload)
		})
	case *model.Step_Serial:
		for _, step := range kind.Serial.GetSteps() {
			if err := p.perform(ctx, step); err != nil {
				return err
			}
		}
		return nil
	case *model.Step_Parallel:
		return p.parallel(ctx, kind.Parallel.GetSteps())
	case *model.Step_Codependent:
		return p.codependent(ctx, kind.Codependent.GetSteps())
	case *model.Step_Timeout:
		return p.within(ctx, kind.Timeout.GetTimeout().AsDuration(), kind.Timeout.GetStep())
	case *model.Step_Attempt:
		if err := p.perform(ctx, kind.Attempt); ctx.Err() != nil {
			return err // A stop is not the step's own failure.
		}
		return nil
	case *model.Step_Announce:
		return p.announce(ctx, kind.Announce)
	}
	if step != nil && len(step.ProtoReflect().GetUnknown()) > 0 {
		return errors.New("this cell does not know one of its kinds of step; upgrade the cell")
	}
	return nil
}

// parallel gives the failures in the order of the steps, so that the reason is the same each time.
func (p performer) parallel(ctx context.Context, steps []*model.Step) error {
	outcomes := make([]error, len(steps))
	var all sync.WaitGroup
	for i, step := range steps {
		all.Go(func() { outcomes[i] = p.perform(ctx, step) })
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

func (p performer) codependent(parent context.Context, steps []*model.Step) error {
	if len(steps) == 0 {
		return nil
	}
	ctx, stop := context.WithCancel(parent)
	outcomes := make(chan error, len(steps))
	var all sync.WaitGroup
	for _, step := range steps {
		all.Go(func() { outcomes <- p.perform(ctx, step) })
	}
	first := <-outcomes
	stop()
	all.Wait()
	return cmp.Or(first, errors.New("a codependent step exited"))
}

// within takes a timeout of zero for none.
func (p performer) within(parent context.Context, timeout time.Duration, step *model.Step) error {
	if timeout <= 0 {
		return p.perform(parent, step)
	}
	exceeded := fmt.Errorf("exceeded %s timeout", timeout)
	ctx, cancel := context.WithTimeoutCause(parent, timeout, exceeded)
	defer cancel()
	err := p.perform(ctx, step)
	if errors.Is(context.Cause(ctx), exceeded) {
		return exceeded
	}
	return err
}

func (p performer) announce(ctx context.Context, step *model.AnnounceStep) error {
	say(p.stdout, step.GetStart())
	err := p.perform(ctx, step.GetStep())
	if err == nil {
		say(p.stdout, step.GetSuccess())
	} else if step.GetFailure() != "" {
		say(p.stderr, step.GetFailure()+": "+err.Error())
	}
	return err
}

func say(to *os.File, line string) {
	if line != "" {
		fmt.Fprintln(to, line)
	}
}
