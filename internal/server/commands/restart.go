package commands

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Restart replaces the instance in one of an app's slots, or with a nil index in all.
func (c Service) Restart(ctx context.Context, name string, index *int32, now bool) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.LiveApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if err := rollout.CheckReleased(tx.Snapshot, app); err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: operations.Restart, App: name, EndIndex: app.Instances}
		var slots []*model.Slot
		if index == nil {
			slots = slices.Collect(tx.Slots(name))
		} else {
			slot, err := lookup.Slot(tx.Snapshot, app, *index)
			if err != nil {
				return 0, err
			}
			if app.Guest && slot.Current == nil {
				return 0, refusal.Conflict("%s is not on one of belay's cells", slot.Name())
			}
			slots = append(slots, slot)
			op.FirstIndex, op.EndIndex = *index, *index+1
		}

		id := operations.BeginOrJoin(tx, op)
		apps.PutPlan(tx, app, workload.Of(app).Restart(c.World(tx), slots, now))
		return id, nil
	})
}
