package workload

import (
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
)

// stateless is an app whose instances hand over to their replacements.
type stateless struct{ app *model.App }

func (a stateless) load(w World) lifecycle.App { return lifecycle.Load(w.State, a.app) }

func (a stateless) Reconcile(w World, timers lifecycle.Timers) Result {
	plan, watch := lifecycle.Reconcile(w.World, a.load(w), timers)
	return Result{Plan: plan, Watch: watch}
}

func (a stateless) Observe(w World, slot *model.Slot, report lifecycle.Report, _ members.Report) lifecycle.Plan {
	return lifecycle.Observe(w.World, a.app, slot, report)
}

func (a stateless) Needs(w World) []lifecycle.Need { return lifecycle.Needs(w.World, a.load(w)) }

func (stateless) Place(_ World, slot *model.Slot, room lifecycle.Room) lifecycle.Plan {
	return lifecycle.Plan{Slots: []*model.Slot{lifecycle.Placed(slot, room)}}
}

// Create restarts what the deleted app still runs. That is not the new app's, even if their templates are the same.
func (stateless) Create(w World, deleted *model.App) lifecycle.Plan {
	if deleted == nil {
		return lifecycle.Plan{}
	}
	return lifecycle.Restart(w.World, lifecycle.Load(w.State, deleted))
}

func (a stateless) Restart(w World, slots []*model.Slot, now bool) lifecycle.Plan {
	picked := lifecycle.App{App: a.app, Slots: slots}
	if now {
		return lifecycle.RestartNow(w.World, picked)
	}
	return lifecycle.Restart(w.World, picked)
}

func (a stateless) Forget(w World, cell string) lifecycle.Plan {
	return lifecycle.Forget(w.World, a.load(w), cell)
}

func (a stateless) Delete(State) lifecycle.Plan { return lifecycle.Plan{App: markDeleted(a.app)} }
func (stateless) Parts(State) []*model.App      { return nil }
func (stateless) Status(World) *members.Status  { return nil }

func (a stateless) Downtime(s State, cell string) string {
	only := s.Slot(a.app.Name, 0).GetCurrent()
	if rollout.Instances(a.app) != 1 || only.GetCell() != cell || !only.Ready {
		return ""
	}
	if s.Revision(a.app.Name, rollout.Goal(a.app)).Spec.Strategy != model.Strategy_STRATEGY_RECREATE {
		return ""
	}
	return "with one instance and the recreate strategy"
}

func (a stateless) waiting(w World, elsewhere []*model.Slot) []string {
	return lifecycle.Waiting(w.World, a.load(w), elsewhere...)
}

func (a stateless) outstanding(w World, op *model.Operation, progress *lifecycle.Progress) {
	lifecycle.Outstanding(w.World, a.load(w), op, progress)
}
