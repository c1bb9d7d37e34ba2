package workload

import (
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
)

// stateful is an app whose members each have a volume, and stop before they start again.
type stateful struct{ app *model.App }

func (a stateful) load(w World) members.App { return members.Load(w.State, a.app) }

func (a stateful) Reconcile(w World, timers lifecycle.Timers) Result {
	app := a.load(w)
	plan, watch := members.Reconcile(w.World, app, timers, placement.EndpointPorts(w.State, w.NewID))
	result := Result{Plan: plan, Watch: watch, Wake: members.Companions(w.State, app.Name)}
	for _, caller := range app.Callers {
		result.Await = append(result.Await, caller.Name)
	}
	return result
}

func (a stateful) Observe(w World, slot *model.Slot, report lifecycle.Report, member members.Report) lifecycle.Plan {
	return members.Observe(w.World, a.app, slot, members.VolumeOf(w.State, slot), report, member)
}

func (a stateful) Needs(w World) []lifecycle.Need { return members.Needs(w.World, a.load(w)) }

func (a stateful) Place(w World, slot *model.Slot, room lifecycle.Room) lifecycle.Plan {
	return members.Placed(w.World, slot, members.VolumeOf(w.State, slot), room)
}

func (a stateful) Create(w World, _ *model.App) lifecycle.Plan {
	members.Trigger(a.app, model.Occasion_OCCASION_CREATE, w.Seq)
	return lifecycle.Plan{}
}

func (a stateful) Restart(w World, slots []*model.Slot, now bool) lifecycle.Plan {
	return members.Restart(w.World, members.App{App: lifecycle.App{App: a.app, Slots: slots}}, now)
}

func (a stateful) Forget(w World, cell string) lifecycle.Plan {
	return members.Forget(w.World, a.load(w), cell)
}

func (a stateful) Delete(s State) lifecycle.Plan {
	return lifecycle.Plan{App: markDeleted(a.app), Volumes: members.RememberImage(s, a.app)}
}

func (a stateful) Parts(s State) []*model.App { return members.Parts(s, a.app.Name) }

func (a stateful) Downtime(s State, cell string) (reason string) {
	for slot := range s.Slots(a.app.Name) {
		if !slot.Current.GetReady() {
			continue
		}
		if slot.Current.Cell != cell {
			return ""
		}
		reason = "with no member that serves elsewhere"
	}
	return reason
}

func (a stateful) Status(w World) *members.Status {
	if a.app.SetAside != "" {
		return new(members.Status)
	}
	return members.StatusOf(w.World, a.load(w))
}

func (a stateful) waiting(w World, _ []*model.Slot) []string {
	return members.Waiting(w.World, a.load(w))
}

func (a stateful) outstanding(w World, op *model.Operation, progress *lifecycle.Progress) {
	progress.Add(members.Outstanding(w.World, a.load(w), op))
}
