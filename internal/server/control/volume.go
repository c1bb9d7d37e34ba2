package control

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	volumeKept      = model.VolumeState_VOLUME_STATE_KEPT
	volumeDiscarded = model.VolumeState_VOLUME_STATE_DISCARDED
	volumeRemoving  = model.VolumeState_VOLUME_STATE_REMOVING
)

func announceVolume(tx *state.Tx, what string, v *model.Volume) {
	tx.Emit(&model.Event{
		Type:    "volume." + what,
		App:     v.App,
		Cell:    v.Cell,
		Message: fmt.Sprintf("%s of %s/%d", v.Id, v.App, v.Index),
	})
}

func putVolume(tx *state.Tx, v *model.Volume) {
	switch before := tx.Volume(v.Cell, v.Id); {
	case before == nil:
		announceVolume(tx, "created", v)
	case before.State != v.State && v.State == volumeDiscarded:
		announceVolume(tx, "discarded", v)
	case before.State != v.State && v.State == volumeRemoving:
		announceVolume(tx, "removing", v)
	}
	tx.Put(v)
}

// RemoveVolume has a cell remove a volume that nothing uses.
func (c *Controller) RemoveVolume(ctx context.Context, id string) error {
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		volume, err := lookup.Volume(tx.Snapshot, id)
		if err != nil || volume.State == volumeRemoving {
			return err
		}
		slot := tx.Slot(volume.App, volume.Index)
		// A slot that is wanted gets its volume when this commit reconciles.
		if slot.Uses(id) || volume.State == volumeKept && volume.Index < tx.App(volume.App).GetInstances() {
			return refusal.Conflict("the volume %s is in use by %s/%d; it can go once that has exited, "+
				"after a scale-down, a delete or --discard-volume",
				id, volume.App, volume.Index)
		}
		for stray := range tx.StraysOn(volume.Cell) {
			if stray.App == volume.App && stray.Index == volume.Index {
				return refusal.Conflict("the volume %s may be in use by an unknown instance on %s; "+
					"run `belay prune %s` first", id, volume.Cell, volume.Cell)
			}
		}
		volume = proto.CloneOf(volume)
		volume.State = volumeRemoving
		putVolume(tx, volume)
		return nil
	})
}

// Inventory is every volume that a cell has, each with only its ID and its slot.
type Inventory struct{ Volumes []*model.Volume }

// takeInventory notes which volumes exist, and keeps those that the store has lost sight of.
func takeInventory(tx *state.Tx, cell string, inventory *Inventory) {
	present := set{}
	for _, found := range inventory.Volumes {
		present[found.Id] = true
		volume := proto.CloneOf(tx.Volume(cell, found.Id))
		if volume == nil {
			volume = &model.Volume{
				Id:        found.Id,
				App:       found.App,
				Index:     found.Index,
				Cell:      cell,
				State:     volumeKept,
				Joined:    true,
				CreatedAt: timestamppb.New(tx.Now),
			}
			if hasVolume(tx.Snapshot, found.App, found.Index) {
				volume.State = volumeDiscarded
			}
			announceVolume(tx, "found", volume)
		}
		volume.Made = true
		tx.Put(volume)
	}
	for _, volume := range slices.Collect(tx.VolumesOn(cell)) {
		if volume.State == volumeRemoving && !present[volume.Id] {
			tx.Delete(volume)
			announceVolume(tx, "removed", volume)
		}
	}
}

// hasVolume reports whether a slot has a volume, or is about to get a new one.
func hasVolume(s *state.Snapshot, app string, index int32) bool {
	return s.Slot(app, index).GetMember() != nil ||
		slices.ContainsFunc(slices.Collect(s.VolumesOf(app)), func(v *model.Volume) bool {
			return v.Index == index && v.State == volumeKept
		})
}

// checkDiscards refuses volumes that are not a cell's.
func checkDiscards(s *state.Snapshot, cell string, ids []string) error {
	for _, id := range ids {
		if s.Volume(cell, id) == nil {
			return refusal.NotFound("the cell %s has no volume %s; `belay volume ls` says where each is",
				model.Quote(cell), model.Quote(id))
		}
	}
	return nil
}

// setDiscard allows the members on a cell that pick chooses to leave their volumes, or takes that back.
func (c *Controller) setDiscard(tx *state.Tx, cell string, allow bool, pick func(volume string) bool) {
	for _, slot := range membersOn(tx.Snapshot, cell) {
		if app := tx.App(slot.App); pick(slot.Member.Volume) {
			storeMembers(tx, app, members.Discard(c.memberWorld(tx), withMembers(tx.Snapshot, app), slot.Index, allow))
		}
	}
}
