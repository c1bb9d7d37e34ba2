package commands

import (
	"cmp"
	"context"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/endpoints"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Delete takes an app's routes away and stops its instances. Its record goes with the last of them. With an
// ID, it spares an app of that name that has another.
func (c Service) Delete(ctx context.Context, name, appID string) (uint64, error) {
	return c.delete(ctx, name, appID, false)
}

// ForceDelete is Delete, even of an app that others refer to.
func (c Service) ForceDelete(ctx context.Context, name, appID string) (uint64, error) {
	return c.delete(ctx, name, appID, true)
}

func (c Service) delete(ctx context.Context, name, appID string, force bool) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.App(tx.Snapshot, name)
		if err := cmp.Or(err, lookup.CheckNotGuest(app)); err != nil {
			return 0, err
		}
		if err := workload.CheckDelete(app, appID); err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: operations.Delete, App: name}
		checker := endpoints.Checker(tx)
		err = cmp.Or(checker.CheckUnreferenced(app), members.CheckUnusedCompanion(tx.Snapshot, app))
		for _, part := range workload.Of(app).Parts(tx.Snapshot) {
			op.Apps = append(op.Apps, part.Name)
			err = cmp.Or(err, checker.CheckUnreferenced(part))
		}
		if err != nil && !force {
			return 0, err
		}
		id := operations.BeginOrJoin(tx, op)
		apps.MarkDeleted(tx, c.Operations, app)
		return id, nil
	})
}
