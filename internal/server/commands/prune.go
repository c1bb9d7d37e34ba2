package commands

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/orphans"
	"github.com/belay-run/belay/internal/server/state"
)

// Prune stops the orphans on a cell, or with the empty name on all. If there are none it returns zero.
func (c Service) Prune(ctx context.Context, cell string) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		found := tx.Orphans()
		if cell != "" {
			if _, err := lookup.Cell(tx.Snapshot, cell); err != nil {
				return 0, err
			}
			found = tx.OrphansOn(cell)
		}
		all := slices.Collect(found)
		for _, orphan := range all {
			orphans.MarkUnwanted(tx, orphan)
		}
		if len(all) == 0 {
			return 0, nil
		}
		return operations.BeginOrJoin(tx, &model.Operation{Kind: operations.Prune, Cell: cell}), nil
	})
}
