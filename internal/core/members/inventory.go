package members

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
)

// This file has the rules for volumes that hold whether or not a member has them.

const (
	kept      = model.VolumeState_VOLUME_STATE_KEPT
	discarded = model.VolumeState_VOLUME_STATE_DISCARDED
	removing  = model.VolumeState_VOLUME_STATE_REMOVING
)

// VolumeOf is the volume that a slot's member has, or nil.
func VolumeOf(s State, slot *model.Slot) *model.Volume {
	return s.Volume(slot.Member.GetCell(), slot.Member.GetVolume())
}

// RemoveVolume returns a copy of a volume that its cell is to remove, or refuses if anything may use it.
func RemoveVolume(s State, v *model.Volume) (*model.Volume, error) {
	if v.State == removing {
		return v, nil
	}
	// A slot that is wanted gets its volume back when this commit reconciles.
	wanted := v.State == kept && v.Index < s.App(v.App).GetInstances()
	if wanted || s.Slot(v.App, v.Index).Uses(v.Id) {
		return nil, refusal.Conflict("the volume %s is in use by %s/%d; it can go once that has exited, "+
			"after a scale-down, a delete or --discard-volume", v.Id, v.App, v.Index)
	}
	for orphan := range s.OrphansOn(v.Cell) {
		if orphan.App == v.App && orphan.Index == v.Index {
			return nil, refusal.Conflict(
				"the volume %s may be in use by an unknown instance on %s; run `belay prune %[2]s` first", v.Id, v.Cell)
		}
	}
	v = proto.CloneOf(v)
	v.State = removing
	return v, nil
}

// FoundVolume returns the record of a volume that a cell reports, of which only the ID and the slot are set.
// One that the store does not know is adopted: it is kept, unless its slot has another or is about to get one.
func FoundVolume(s State, cell string, found *model.Volume, now time.Time) *model.Volume {
	if known := proto.CloneOf(s.Volume(cell, found.Id)); known != nil {
		known.Made = true
		return known
	}
	v := &model.Volume{
		Id: found.Id, App: found.App, Index: found.Index, Cell: cell,
		State: kept, Joined: true, Made: true, CreatedAt: timestamppb.New(now),
	}
	taken := s.Slot(v.App, v.Index).GetMember() != nil
	for other := range s.VolumesOf(v.App) {
		taken = taken || other.Index == v.Index && other.State == kept
	}
	if taken {
		v.State = discarded
	}
	return v
}

// RemovedVolumes lists the volumes that a cell was told to remove, and no longer reports.
func RemovedVolumes(s State, cell string, reported []*model.Volume) []*model.Volume {
	return slices.DeleteFunc(slices.Collect(s.VolumesOn(cell)), func(v *model.Volume) bool {
		return v.State != removing || slices.ContainsFunc(reported, func(r *model.Volume) bool { return r.Id == v.Id })
	})
}

// CheckDiscards refuses to discard volumes that are not a cell's.
func CheckDiscards(s State, cell string, ids []string) error {
	for _, id := range ids {
		if s.Volume(cell, id) == nil {
			return refusal.NotFound("the cell %s has no volume %s; `belay volume ls` says where each is",
				model.Quote(cell), model.Quote(id))
		}
	}
	return nil
}

// CheckForget refuses to forget a cell on which a member that is still wanted has a volume, unless the user
// discards that.
func CheckForget(s State, cell string, discards []string) error {
	var flags []string
	for _, slot := range OnCell(s, cell) {
		if !slot.Member.Discard && !s.App(slot.App).Deleted && !slices.Contains(discards, slot.Member.Volume) {
			flags = append(flags, "--discard-volume "+slot.Name())
		}
	}
	if len(flags) > 0 {
		slices.Sort(flags)
		return refusal.Invalid(
			"members have their volumes on %s; to start them elsewhere without that data, add %s",
			cell, strings.Join(flags, " "))
	}
	return CheckDiscards(s, cell, discards)
}

// RememberImage returns copies of an app's volumes that say which image wrote them, and where. It is for a delete:
// the revisions go with the app, but the next app of its name gets the volumes.
func RememberImage(s State, app *model.App) (changed []*model.Volume) {
	for volume := range s.VolumesOf(app.Name) {
		ran := s.Slot(app.Name, volume.Index).GetMember().GetRevision()
		spec := s.Revision(app.Name, cmp.Or(app.GoodRevision, ran)).GetSpec()
		if spec == nil || spec.Image == nil && volume.LastSpec == nil {
			continue
		}
		volume = proto.CloneOf(volume)
		volume.LastSpec = nil
		if image := spec.Image; image != nil {
			volume.LastSpec = &model.Spec{
				Image: &model.Image{
					Name:       image.Name,
					Digest:     image.Digest,
					PullSecret: image.PullSecret,
					Scratch:    image.Scratch,
				},
				Stateful: &model.Stateful{Volume: spec.Stateful.GetVolume()},
			}
		}
		changed = append(changed, volume)
	}
	return changed
}

// VolumeEvent makes an event about a volume, such as "volume.found" for "found".
func VolumeEvent(what string, v *model.Volume) *model.Event {
	message := fmt.Sprintf("%s of %s/%d", v.Id, v.App, v.Index)
	return &model.Event{Type: "volume." + what, App: v.App, Cell: v.Cell, Message: message}
}

// VolumeChange is the event for a write of a volume, or nil if that is no news. Before is nil for a new one.
func VolumeChange(before, after *model.Volume) *model.Event {
	switch {
	case before == nil:
		return VolumeEvent("created", after)
	case before.State == after.State:
		return nil
	case after.State == discarded:
		return VolumeEvent("discarded", after)
	default:
		return VolumeEvent("removing", after) // No volume becomes kept again.
	}
}
