package control

import (
	"context"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Rebalance hands over the instances that would be placed better elsewhere.
func (c *Controller) Rebalance(ctx context.Context) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		for _, op := range operations.Running(tx.Snapshot, "", operations.Rebalance) {
			return op.Id, nil
		}
		moved := workload.Rebalance(c.world(tx), offers(tx.Snapshot))
		for _, slot := range moved {
			putSlot(tx, slot)
		}
		return operations.Begin(tx, &model.Operation{Kind: operations.Rebalance, Apps: workload.AppsOf(moved)}), nil
	})
}
