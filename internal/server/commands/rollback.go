package commands

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/core/routes"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/endpoints"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/secrets"
	"github.com/belay-run/belay/internal/server/state"
)

// Rollback turns an app to a revision that it had, or with zero to the good one before its present one.
func (c Service) Rollback(ctx context.Context, name string, number int32) (uint64, error) {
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
		who := fmt.Sprintf("revision %d of %s", revision.Number, name)
		if err := secrets.Check(tx.Snapshot, who, revision.Spec); err != nil {
			return 0, err
		}
		revision = proto.CloneOf(revision)
		revision.Failure = nil // It gets another try.
		tx.Put(revision)
		before := tx.Revision(name, app.Revision).Spec
		app = proto.CloneOf(app)
		app.Revision = revision.Number
		apps.CancelRelease(tx, app.Gate, fmt.Sprintf("a rollback to revision %d took its place", app.Revision))
		app.Gate = nil
		rerouted := apps.PutRouted(tx, app)
		err = cmp.Or(
			routes.Check(tx.Snapshot, app),
			c.createEndpoints(tx, app),
			endpoints.Checker(tx).CheckPorts(app, before, []string{name}),
		)
		return c.beginRollout(tx, app, operations.Rollback, rerouted), err
	})
}
