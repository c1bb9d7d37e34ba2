package views

import (
	"cmp"
	"iter"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// AppState sums an app up, and counts its slots that are ready. Trouble outranks a change that is under way: an
// operation may wait for ever, and must not hide why.
func AppState(s *state.Snapshot, app *model.App, slots iter.Seq[*model.Slot]) (apiv1.AppState, int32) {
	var updating, failing bool
	// A guest's app may have two slots for an index.
	readyIndices := map[int32]bool{}
	for slot := range slots {
		//mutant:lost-member-is-ready
		if slot.KnownReady(s.Cell) {
			readyIndices[slot.Index] = true
		} else if slot.Index < app.Instances && !onItsWay(s, slot) {
			failing = true
		}
		outdated := cmp.Or(slot.Current.GetRevision(), app.Revision) != app.Revision
		updating = updating || outdated || slot.Outgoing != nil || slot.HandingOver
	}
	for op := range s.OperationsOf(app.Name) {
		updating = updating || op.Running()
	}

	ready := int32(len(readyIndices))
	//mutant:update-hides-down
	down := ready == 0
	switch {
	case app.Deleted:
		return apiv1.AppState_APP_STATE_DELETING, ready
	case app.Instances == 0 && ready == 0:
		return apiv1.AppState_APP_STATE_STOPPED, ready
	case down:
		return apiv1.AppState_APP_STATE_DOWN, ready
	case ready < app.Instances && (failing || !updating):
		return apiv1.AppState_APP_STATE_DEGRADED, ready
	case updating:
		return apiv1.AppState_APP_STATE_UPDATING, ready
	default:
		return apiv1.AppState_APP_STATE_READY, ready
	}
}

// onItsWay reports whether a slot that is not ready is only stopping or starting an instance, with nothing amiss.
func onItsWay(s *state.Snapshot, slot *model.Slot) bool {
	home := s.Cell(slot.Member.GetCell())
	if slot.Suspect != nil || slot.Crashes > 0 || home.GetLost() {
		return false
	}
	switch current := slot.Current; current.GetState() {
	case model.State_STATE_PENDING:
		return current.Problem == "" && !home.GetCordoned()
	case model.State_STATE_RUNNING, model.State_STATE_CRASHED:
		return false
	default:
		return true
	}
}
