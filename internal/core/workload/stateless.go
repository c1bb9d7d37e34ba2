package workload

import (
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/rollout"
)

// stateless is an app whose instances hand over to their replacements.
type stateless struct{ app *model.App }

func (a stateless) Reconcile(w World, timers lifecycle.Timers) Result {
	plan, watch := lifecycle.Reconcile(w.World, lifecycle.Load(w.State, a.app), timers)
	return Result{Plan: plan, Watch: watch}
}

func (a stateless) Observe(w World, slot *model.Slot, report lifecycle.Report, _ members.Report) lifecycle.Plan {
	return lifecycle.Observe(w.World, a.app, slot, report)
}

func (a stateless) Needs(w World) (needs []Need) {
	for _, n := range lifecycle.Needs(w.World, lifecycle.Load(w.State, a.app)) {
		need := NeedOf(w.State, n.Slot)
		need.Request.Frees = n.Frees
		needs = append(needs, need)
	}
	return needs
}

// Spread counts only current instances, since the others are on their way out.
func (a stateless) Spread(w World, _ []Need) placement.Spread {
	return countByCell(w.State, a.app.Name, func(slot *model.Slot) string { return slot.Current.GetCell() })
}

func (stateless) Place(_ World, need Need, room lifecycle.Room) lifecycle.Plan {
	return lifecycle.Plan{Slots: []*model.Slot{lifecycle.Placed(need.Slot, room)}}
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
	return lifecycle.Forget(w.World, lifecycle.Load(w.State, a.app), cell)
}

func (a stateless) Delete(State) lifecycle.Plan { return lifecycle.Plan{App: markDeleted(a.app)} }
func (stateless) Parts(State) []*model.App      { return nil }
func (stateless) CheckScale(State, int32) error { return nil }
func (a stateless) CheckDelete(id string) error { return checkID(a.app, id) }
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

// Outdated leaves out a slot whose outgoing instance has the right template, since that one is simply kept.
func (a stateless) Outdated(s State) int32 {
	return countOutdated(s, a.app, func(slot *model.Slot, mustRestart func(*model.Instance) bool) bool {
		return mustRestart(slot.Current) && (slot.Outgoing == nil || mustRestart(slot.Outgoing))
	})
}

func (a stateless) waiting(w World, elsewhere []*model.Slot) []string {
	return lifecycle.Waiting(w.World, lifecycle.Load(w.State, a.app), elsewhere...)
}

func (a stateless) outstanding(w World, op *model.Operation, progress *lifecycle.Progress) {
	progress.Left += lifecycle.Outstanding(w.World, lifecycle.Load(w.State, a.app), op, &progress.Reasons)
}
