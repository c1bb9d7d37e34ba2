package control

import (
	"cmp"
	"context"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Delete takes an app's routes away and stops its instances. Its record goes with the last of them. With an
// ID, it spares an app of that name that has another.
func (c *Controller) Delete(ctx context.Context, name, appID string) (uint64, error) {
	return c.delete(ctx, name, appID, false)
}

// ForceDelete is Delete, even of an app that others refer to.
func (c *Controller) ForceDelete(ctx context.Context, name, appID string) (uint64, error) {
	return c.delete(ctx, name, appID, true)
}

func (c *Controller) delete(ctx context.Context, name, appID string, force bool) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.App(tx.Snapshot, name)
		if err := cmp.Or(err, lookup.CheckNotGuest(app)); err != nil {
			return 0, err
		}
		if err := workload.Of(app).CheckDelete(appID); err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: operations.Delete, App: name}
		err = cmp.Or(checkUnreferenced(tx, app), members.CheckUnusedCompanion(tx.Snapshot, app))
		for _, part := range workload.Of(app).Parts(tx.Snapshot) {
			op.Apps, err = append(op.Apps, part.Name), cmp.Or(err, checkUnreferenced(tx, part))
		}
		if err != nil && !force {
			return 0, err
		}
		id := operations.BeginOrJoin(tx, op)
		c.markDeleted(tx, app)
		return id, nil
	})
}

func (c *Controller) markDeleted(tx *state.Tx, app *model.App) {
	c.Operations.Supersede(tx, operations.Running(tx.Snapshot, app.Name, operations.Deploy, operations.Rollback,
		operations.Restart, operations.Scale, operations.Route),
		"a delete")
	store(tx, app, workload.Of(app).Delete(tx.Snapshot))
	stopManaged(tx, app.Name)
}
