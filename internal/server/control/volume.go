package control

import (
	"context"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

func putVolume(tx *state.Tx, v *model.Volume) {
	if event := members.VolumeChange(tx.Volume(v.Cell, v.Id), v); event != nil {
		tx.Emit(event)
	}
	tx.Put(v)
}

// RemoveVolume has a cell remove a volume that nothing uses.
func (c *Controller) RemoveVolume(ctx context.Context, id string) error {
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		volume, err := lookup.Volume(tx.Snapshot, id)
		if err != nil {
			return err
		}
		volume, err = members.RemoveVolume(tx.Snapshot, volume)
		if err == nil {
			putVolume(tx, volume)
		}
		return err
	})
}

// Inventory is every volume that a cell has, each with only its ID and its slot.
type Inventory struct{ Volumes []*model.Volume }

// takeInventory notes which volumes exist, and keeps those that the store has lost sight of.
func takeInventory(tx *state.Tx, cell string, inventory *Inventory) {
	for _, found := range inventory.Volumes {
		volume := members.FoundVolume(tx.Snapshot, cell, found, tx.Now)
		if tx.Volume(cell, found.Id) == nil {
			tx.Emit(members.VolumeEvent("found", volume))
		}
		tx.Put(volume)
	}
	for _, volume := range members.RemovedVolumes(tx.Snapshot, cell, inventory.Volumes) {
		tx.Delete(volume)
		tx.Emit(members.VolumeEvent("removed", volume))
	}
}

// setDiscard allows the members on a cell that pick chooses to leave their volumes, or takes that back.
func setDiscard(tx *state.Tx, cell string, allow bool, pick func(volume string) bool) {
	for _, slot := range members.OnCell(tx.Snapshot, cell) {
		if pick(slot.Member.Volume) {
			putSlot(tx, members.Discard(slot, allow))
		}
	}
}
