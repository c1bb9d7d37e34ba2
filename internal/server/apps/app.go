package apps

import (
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/routes"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// PutRouted stores an app whose revision or count has changed, with the routes that those give its members. It
// reports whether its routes have changed.
func PutRouted(tx *state.Tx, app *model.App) bool {
	old := tx.App(app.Name)
	app.Routes = routes.WithMembers(tx.Snapshot, app, routes.Own(app.Routes))
	tx.Put(app)
	return EmitRouted(tx, old, app)
}

// EmitRouted reports whether an app's routes have changed, and if so emits the event.
func EmitRouted(tx *state.Tx, old, app *model.App) bool {
	event := routes.Event(old, app)
	if event != nil {
		tx.Emit(event)
	}
	return event != nil
}

// Rescale turns op into a scale, which takes the place of earlier ones. It waits for the slots that the new count
// adds, and for those that an earlier one was still waiting for.
func Rescale(tx *state.Tx, tracker *operations.Tracker, op *model.Operation, from, to int32) {
	op.Kind = operations.Scale
	op.FirstIndex, op.EndIndex = from, to
	op.Total = max(from-to, to-from)
	for _, earlier := range operations.Running(tx.Snapshot, op.App, operations.Scale) {
		op.FirstIndex = min(op.FirstIndex, earlier.FirstIndex)
	}
	tracker.Supersede(tx, op.App, fmt.Sprintf("a scale to %d", to), operations.Scale)
	EmitScaled(tx, op.App, from, to)
}

// EmitScaled tells of an app's new count.
func EmitScaled(tx *state.Tx, app string, from, to int32) {
	tx.Emit(&model.Event{Type: "app.scaled", App: app, Message: fmt.Sprintf("from %d to %d", from, to)})
}

// MarkDeleted takes an app's routes away, and stops its instances, its releases and its jobs.
func MarkDeleted(tx *state.Tx, tracker *operations.Tracker, app *model.App) {
	tracker.Supersede(tx, app.Name, "a delete",
		operations.Deploy, operations.Rollback, operations.Restart, operations.Scale, operations.Route)
	PutPlan(tx, app, workload.Of(app).Delete(tx.Snapshot))
	for _, task := range slices.Collect(tx.ManagedTasks(app.Name)) {
		FailTask(tx, task, "its app was deleted")
	}
	tx.Delete(&model.Timetable{App: app.Name})
}

// FailTask fails a task, unless it has ended.
func FailTask(tx *state.Tx, task *model.Task, reason string) {
	if failed, err := tasks.Fail(task, reason, tx.Now); err == nil {
		tx.Put(failed)
	}
}
