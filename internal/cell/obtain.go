package cell

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// supplies are what an instance runs from, beyond what is on the machine.
type supplies struct {
	// image is nil for a plain process. user is the one of its users whom the command runs as, or nil for root.
	image *container.Image
	user  *process.User
	// release lets them be collected.
	release func()
}

// obtain gets an instance's supplies, which may take long. It gives up when the instance is no longer wanted,
// and reports false if it has concluded the instance or ctx has ended.
func (in *instance) obtain(ctx context.Context) (s supplies, ok bool) {
	o := in.ordered()
	s.release = func() {}
	image := in.agent.imageOf(o.spec)
	if image == nil && o.spec.GetSource() == nil {
		return s, true
	}
	err := in.whileWanted(ctx, func(ctx context.Context) error {
		if image != nil {
			return in.obtainImage(ctx, &s, image, o)
		}
		done, err := in.agent.sources.fetch(ctx, o.spec.GetSource())
		if err == nil {
			s.release = done
		}
		return err
	})
	switch {
	case err == nil || ctx.Err() != nil:
	case !in.ordered().wanted():
		in.conclude(apiv1.Condition_CONDITION_EXITED, releasedEarly)
	default:
		in.conclude(apiv1.Condition_CONDITION_EXITED, err.Error())
	}
	return s, err == nil
}

// imageOf returns nil for a plain process.
func (a *agent) imageOf(spec *model.Spec) *model.Image {
	if name := a.StackImages[spec.GetStack()]; name != "" {
		return &model.Image{Name: name}
	}
	return spec.GetImage()
}

func (in *instance) obtainImage(ctx context.Context, s *supplies, image *model.Image, o order) error {
	if in.agent.containers == nil {
		return errNoContainers
	}
	logins, err := registry.LoginsOf(image, o.secrets[image.GetPullSecret()])
	if err != nil {
		return err
	}
	access, err := registry.NewAccess(image.Pinned(), logins)
	if err != nil {
		return err
	}
	s.image, err = in.agent.containers.Obtain(ctx, access, func() {
		in.publish(&apiv1.InstanceReport{
			Condition: apiv1.Condition_CONDITION_NOT_READY,
			Reason:    "its cell is pulling the image",
		})
	})
	if err != nil {
		return err
	}
	s.release = s.image.Release
	s.user, err = s.image.LookupUser(ctx, cmp.Or(o.spec.GetUser(), s.image.User))
	return err
}

// unpack gives an instance its copy of a source. That may take minutes, so it takes no turn at the disk from
// the notes of instances that run.
func (in *instance) unpack(ctx context.Context, source *model.Source, n note) error {
	err := in.whileWanted(ctx, func(ctx context.Context) error {
		select {
		case in.agent.unpacking <- struct{}{}:
			defer func() { <-in.agent.unpacking }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		return in.agent.sources.unpack(ctx, source, n.Setting.Dir, n.Setting.User)
	})
	if !in.ordered().wanted() {
		return errors.New(releasedEarly)
	}
	return err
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
