package cell

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/cell/cgroup"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// surveyEvery is how often a cell looks whether containerd has come or gone.
	surveyEvery = 5 * time.Second
	sweepEvery  = 10 * time.Minute
)

var errNoContainers = errors.New("it has --containerd off")

// survey finds what the cell can do, for the server to hear with the next request, and logs any change.
func (a *agent) survey(ctx context.Context) {
	last := a.abilities.Load()
	next := &model.Abilities{
		ImageStacks:   slices.Sorted(maps.Keys(a.StackImages)),
		ProcessLimits: last.GetProcessLimits(),
		LivePolicy:    true,
	}
	next.Defaults, next.FirewallProblem = model.NewestDefaults, a.filter.problem
	lack := errNoContainers
	if a.containers != nil {
		lack = a.containers.Check(ctx)
	}
	if last == nil {
		err := cgroup.Check()
		next.ProcessLimits = err == nil
		if err != nil {
			a.Log.Debug("this cell cannot limit the memory of processes", "error", err)
		}
	}
	next.Containers = lack == nil
	if next.Containers {
		next.ContainerLimits, _ = cgroup.Controller()
	} else {
		next.ContainerProblem = clip(lack.Error(), maxReason)
	}
	if ctx.Err() != nil || proto.Equal(last, next) {
		return
	}
	a.abilities.Store(next)
	switch {
	case last == nil:
		return
	case next.Containers:
		a.Log.Info("this cell can run containers now")
	default:
		a.Log.Warn("this cell cannot start containers", "error", lack)
	}
	wait.Poke(a.reports.wake)
}

// keepHouse follows the cell's abilities, and removes the containers and images that nothing uses.
func (a *agent) keepHouse(ctx context.Context) {
	var swept time.Time
	followFirewalld := sync.OnceFunc(func() { a.workers.Go(func() { a.containers.FollowFirewalld(ctx, a.Log) }) })
	for every := min(sweepEvery, a.KeepImages); a.containers != nil; a.survey(ctx) {
		if a.abilities.Load().GetContainers() && time.Since(swept) >= every {
			swept = time.Now()
			a.sweepContainers(ctx, a.hasInstance)
			a.collectImages(ctx)
		}
		if a.abilities.Load().GetContainers() {
			followFirewalld()
		}
		if restored, err := a.containers.Mend(ctx); err != nil && ctx.Err() == nil {
			a.Log.Error("cannot check the firewall's rules for containers", "error", err)
		} else if restored {
			a.Log.Warn("put back the firewall's rules for containers, which something had removed")
		}
		if !wait.For(ctx, min(surveyEvery, max(every, time.Second))) {
			return
		}
	}
}

func (a *agent) hasInstance(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.instances[id] != nil
}

// unpublishStrays frees the ports of containers that an earlier agent made and never launched. It comes before
// the join, since the server may give those ports out.
func (a *agent) unpublishStrays(ctx context.Context) {
	if a.containers == nil {
		return
	}
	ids, err := a.containers.Published()
	for _, id := range slices.DeleteFunc(ids, a.hasInstance) {
		err = errors.Join(err, a.containers.Unpublish(ctx, id))
	}
	if err != nil {
		a.Log.Error("the ports of a container that was never started may stay taken", "error", err)
	}
}

func (a *agent) sweepContainers(ctx context.Context, inUse func(id string) bool) {
	ids, err := a.containers.List(ctx)
	for _, id := range ids {
		// An instance that has just been assigned may be about to replace what an earlier agent left under its ID.
		a.sweeping.Lock()
		if !inUse(id) {
			err = errors.Join(err, a.removeContainer(ctx, id))
		}
		a.sweeping.Unlock()
	}
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot remove the containers that have ended", "error", err)
	}
}

func (a *agent) collectImages(ctx context.Context) {
	removed, err := a.containers.Collect(ctx, a.KeepImages)
	for _, name := range removed {
		a.Log.Info("removed an unused image", "image", name)
	}
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot remove unused images", "error", err)
	}
}
