package commands

import (
	"context"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// RemoveVolume has a cell remove a volume that nothing uses.
func (c Service) RemoveVolume(ctx context.Context, id string) error {
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		volume, err := lookup.Volume(tx.Snapshot, id)
		if err != nil {
			return err
		}
		volume, err = members.RemoveVolume(tx.Snapshot, volume)
		if err == nil {
			apps.PutVolume(tx, volume)
		}
		return err
	})
}
