package control

import (
	"context"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Rebalance hands over the instances that would be placed better elsewhere.
func (c *Controller) Rebalance(ctx context.Context) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		for _, op := range operations.Running(tx.Snapshot, "", operations.Rebalance) {
			return op.Id, nil
		}
		w := c.world(tx)
		var slots []*model.Slot
		var residents []placement.Resident
		spreads := map[string]placement.Spread{}
		for app := range tx.Apps() {
			whole := withSlots(tx.Snapshot, app)
			spreads[app.Name] = spread(whole)
			for _, slot := range whole.Slots {
				if lifecycle.Movable(w, app, slot) {
					slots = append(slots, slot)
					residents = append(residents, placement.Resident{
						Request: requestFor(tx.Snapshot, slot),
						Cell:    slot.Current.Cell,
					})
				}
			}
		}

		apps := set{}
		for i, cell := range placement.Rebalance(offers(tx.Snapshot), spreads, residents) {
			if cell != "" {
				apps[slots[i].App] = true
				putSlot(tx, lifecycle.Move(slots[i], cell))
			}
		}
		return operations.Begin(tx, &model.Operation{Kind: operations.Rebalance, Apps: apps.sorted()}), nil
	})
}
