package control

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// setRevision points app, which the caller has yet to store, at a revision with this spec. It reports
// whether that is another than before.
func setRevision(tx *state.Tx, app *model.App, spec *model.Spec) bool {
	was, wasEffective := app.Revision, app.EffectiveRevision()
	revision, isNew := revisions.ForSpec(tx.Snapshot, app, spec, tx.Now)
	app.Revision = revision.Number
	if isNew {
		app.LastRevision = revision.Number
		tx.Put(revision)
		tx.Emit(&model.Event{Type: "revision.created", App: app.Name, Revision: app.Revision})
		for _, old := range revisions.Prunable(tx.Snapshot, app, wasEffective) {
			tx.Delete(old)
		}
	}
	return app.Revision != was
}

// beginRollout begins the operation that follows an app to its revision.
func (c *Controller) beginRollout(tx *state.Tx, app *model.App, kind model.OperationKind, rerouted bool) uint64 {
	c.Operations.Supersede(tx, operations.Running(tx.Snapshot, app.Name, operations.Deploy, operations.Rollback),
		fmt.Sprintf("a %s to revision %d", kind.Word(), app.Revision))
	return operations.Begin(tx, &model.Operation{Kind: kind, App: app.Name, Revision: app.Revision, Routed: rerouted})
}

// Rollback turns an app to a revision that it had, or with zero to the good one before its present one.
func (c *Controller) Rollback(ctx context.Context, name string, number int32) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.OwnApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		revision, err := revisions.RollbackTarget(tx.Snapshot, app, number)
		if err != nil {
			return 0, err
		}
		if revision.Gated {
			return 0, refusal.Conflict(
				"revision %d of %s has not been released, and a rollback runs no release; apply its manifest instead",
				revision.Number, name)
		}
		if err := checkSecrets(tx.Snapshot, fmt.Sprintf("revision %d of %s", revision.Number, name),
			revision.Spec); err != nil {
			return 0, err
		}
		revision = proto.CloneOf(revision)
		revision.Failure = nil // It gets another try.
		tx.Put(revision)
		before := tx.Revision(name, app.Revision).Spec
		app = proto.CloneOf(app)
		app.Revision = revision.Number
		cancelRelease(tx, app.Gate, fmt.Sprintf("a rollback to revision %d took its place", app.Revision))
		app.Gate = nil
		rerouted, err := reroute(tx, app)
		if err == nil {
			err = c.checkReferences(tx, name, before)
		}
		return c.beginRollout(tx, app, operations.Rollback, rerouted), err
	})
}

// recordFailure fails a revision, and the operations that fail with it.
func recordFailure(tx *state.Tx, app string, failure rollout.Failure) {
	crash := failure.Crash
	revision := proto.CloneOf(tx.Revision(app, crash.Revision))
	revision.Failure = crash
	tx.Put(revision)
	tx.Emit(&model.Event{
		Type:     "revision.failed",
		App:      app,
		Revision: crash.Revision,
		Task:     crash.Task,
		Message:  failure.Message,
	})
	for _, op := range operations.Running(tx.Snapshot, app, failure.Operations...) {
		if op.Revision == crash.Revision || op.Revision == 0 {
			op = proto.CloneOf(op)
			op.Error, op.Output, op.FinishedIn = failure.Message, crash.Output, 0
			tx.Put(op)
		}
	}
}
