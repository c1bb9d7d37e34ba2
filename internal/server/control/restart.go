package control

import (
	"context"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Restart replaces the instance in one of an app's slots, or with a nil index in all.
func (c *Controller) Restart(ctx context.Context, name string, index *int32, now bool) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.LiveApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if err := checkAdmitted(tx.Snapshot, app); err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: operations.Restart, App: name, EndIndex: app.Instances}
		picked := lifecycle.App{App: app}
		if index == nil {
			picked = withSlots(tx.Snapshot, app)
		} else {
			slot, err := lookup.Slot(tx.Snapshot, app, *index)
			if err != nil {
				return 0, err
			}
			if app.Guest && slot.Current == nil {
				return 0, refusal.Conflict("%s is not on one of belay's cells", slot.Name())
			}
			picked.Slots, op.FirstIndex, op.EndIndex = []*model.Slot{slot}, *index, *index+1
		}

		id := operations.BeginOrJoin(tx, op)
		switch {
		case app.Stateful:
			storeMembers(tx, app, members.Restart(c.memberWorld(tx), members.App{App: picked}, now))
		case now:
			store(tx, app, lifecycle.RestartNow(c.world(tx), picked))
		default:
			store(tx, app, lifecycle.Restart(c.world(tx), picked))
		}
		return id, nil
	})
}
