package control

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// recordInstanceKill notes that an instance outlasted its stop timeout: as an event, on its app, and on the receipts
// of the operations under way.
func recordInstanceKill(tx *state.Tx, slot *model.Slot, id string) {
	instance, role := slot.Find(id)
	event := lifecycle.InstanceEvent(slot, "instance.killed", instance, role)
	event.Message = killReason(tx.Revision(slot.App, instance.Revision).GetSpec())
	event.Instance.Ready = false
	tx.Emit(event)
	setLastKill(tx, slot.App, &model.Kill{
		Instance: id, Index: slot.Index, Revision: instance.Revision, Cell: instance.Cell, Reason: event.Message,
	})

	for _, op := range slices.Collect(tx.RunningOperations()) {
		if slices.Contains(op.Apps, slot.App) && (op.Cell == "" || op.Cell == instance.Cell) {
			op = proto.CloneOf(op)
			op.Killed++
			tx.Put(op)
		}
	}
}

// recordTaskKill does the same for a task's process, whose task may have been deleted.
func recordTaskKill(tx *state.Tx, run *model.Run) {
	reason := killReason(run.Spec)
	tx.Emit(&model.Event{
		Type: "task.killed", Task: run.Task, App: run.App, Revision: run.Revision, Cell: run.Cell, Message: reason,
	})
	setLastKill(tx, run.App, &model.Kill{Task: run.Task, Revision: run.Revision, Cell: run.Cell, Reason: reason})
	if task := tx.Task(run.Task); task.GetRun() == run.Id {
		task = proto.CloneOf(task)
		task.Killed = true
		tx.Put(task)
	}
}

func setLastKill(tx *state.Tx, name string, kill *model.Kill) {
	if app := tx.App(name); app != nil {
		kill.Time = timestamppb.New(tx.Now)
		app = proto.CloneOf(app)
		app.LastKill = kill
		tx.Put(app)
	}
}

func killReason(spec *model.Spec) string {
	limit := "its stop_timeout"
	if timeout := spec.GetStopTimeout(); timeout != nil {
		limit += " of " + timeout.AsDuration().String()
	}
	return "outlasted " + limit + ", and was killed with SIGKILL"
}
