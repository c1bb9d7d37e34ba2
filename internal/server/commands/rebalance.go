package commands

import (
	"context"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Rebalance hands over the instances that would be placed better elsewhere.
func (c Service) Rebalance(ctx context.Context) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		for _, op := range operations.Running(tx.Snapshot, "", operations.Rebalance) {
			return op.Id, nil
		}
		moved := workload.Rebalance(c.World(tx), control.PlacementCells(tx.Snapshot))
		for _, slot := range moved {
			apps.PutSlot(tx, slot)
		}
		return operations.Begin(tx, &model.Operation{Kind: operations.Rebalance, Apps: workload.AppsOf(moved)}), nil
	})
}
