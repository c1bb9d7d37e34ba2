package control

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/state"
)

// reconcileRelease takes the step that is due for an app with a pending release.
func (c *Controller) reconcileRelease(tx *state.Tx, app *model.App) {
	verdict := rollout.CheckRelease(tx.Snapshot, app)
	switch {
	case verdict.Failure != nil:
		verdict.Failure.Time = timestamppb.New(tx.Now)
		next, failure := rollout.FailRelease(tx.Snapshot, app, verdict.Failure)
		apps.CancelRelease(tx, app.Gate, verdict.Failure.Reason)
		apps.PutRouted(tx, next)
		apps.FailRevision(tx, app.Name, failure)
	case verdict.Released():
		tx.Emit(&model.Event{Type: "revision.released", App: app.Name, Revision: app.Revision})
		apps.FinishRelease(tx, c.Operations, app)
	default:
		if task := tx.Task(verdict.Gate.Task); task.GetState() == tasks.Pending {
			tx.Put(tasks.WithHeld(task, verdict.Held))
		}
		app = proto.CloneOf(app)
		app.Gate = verdict.Gate
		tx.Put(app)
		c.queue.await(app.Name, slices.Collect(maps.Keys(app.Gate.Needs)))
		c.queue.await(app.Name, slices.Collect(maps.Keys(app.Gate.Awaits)))
		c.queue.await(app.Name, app.Gate.Dependencies)
	}
}
