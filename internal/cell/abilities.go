package cell

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/cell/cgroup"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// updateAbilitiesEvery is how often a cell checks whether containerd has come or gone.
const updateAbilitiesEvery = 5 * time.Second

// updateAbilities finds what the cell can do, and logs any change. The next request tells the server.
func (a *agent) updateAbilities(ctx context.Context) {
	last := a.abilities.Load()
	next := &model.Abilities{
		ImageStacks:     slices.Sorted(maps.Keys(a.StackImages)),
		ProcessLimits:   last.GetProcessLimits(),
		LivePolicy:      true,
		OldKeeper:       a.keeper.IsOld(),
		Defaults:        model.NewestDefaults,
		FirewallProblem: a.filter.problem,
	}
	problem := errNoContainers
	if a.containers != nil {
		problem = a.containers.Check(ctx)
	}
	if last == nil {
		err := cgroup.Check()
		next.ProcessLimits = err == nil
		if err != nil {
			a.Log.Debug("this cell cannot limit the memory of processes", "error", err)
		}
	}
	next.Containers = problem == nil
	if next.Containers {
		next.ContainerLimits, _ = cgroup.Controller()
	} else {
		next.ContainerProblem = truncate(problem.Error(), maxReason)
	}
	if ctx.Err() != nil || proto.Equal(last, next) {
		return
	}
	a.abilities.Store(next)
	switch {
	case last == nil:
		return
	case next.ContainerProblem == last.ContainerProblem: // Something else has changed, such as the keeper.
	case next.Containers:
		a.Log.Info("this cell can run containers now")
	default:
		a.Log.Warn("this cell cannot start containers", "error", problem)
	}
	wait.Poke(a.reports.wake)
}
