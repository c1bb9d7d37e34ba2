package bbs

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/diego/translate"
	"github.com/belay-run/belay/internal/server/state"
)

func (h *handler) desire(ctx context.Context, r *diego.DesireLRPRequest) error {
	desired := r.DesiredLrp.AsStored()
	if err := checkDomain(desired.Domain); err != nil {
		return err
	}
	desired.ModificationTag = &diego.ModificationTag{Epoch: newEpoch()}
	guid := desired.ProcessGuid
	manifest := translate.Manifest(desired)
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		if records.Desired.Get(tx.Snapshot, guid) != nil {
			return refuse(diego.Error_ResourceExists, "%q is already desired; update or remove it", guid)
		}
		if native(tx.App(guid)) {
			return refuse(diego.Error_ResourceExists, "%q is one of belay's own apps; choose another process guid",
				guid)
		}
		tx.Put(desired)
		h.rescale(tx, guid, 0, desired.Instances)
		return h.commands.PutGuestApp(tx, manifest)
	})
}

// updateDesired moves the tag even if nothing else changes, as Diego does.
func (h *handler) updateDesired(ctx context.Context, r *diego.UpdateDesiredLRPRequest) error {
	if r.Update == nil {
		r.Update = &diego.DesiredLRPUpdate{}
	}
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		before, err := findWritable(tx.Snapshot, r.ProcessGuid)
		if err != nil {
			return err
		}
		after := before.Updated(r.Update)
		after.ModificationTag = &diego.ModificationTag{
			Epoch: before.ModificationTag.GetEpoch(),
			Index: before.ModificationTag.GetIndex() + 1,
		}
		tx.Put(after)
		if after.Instances < before.Instances {
			undesire(tx, r.ProcessGuid, after.Instances)
		}
		if after.Instances != before.Instances {
			h.rescale(tx, r.ProcessGuid, before.Instances, after.Instances)
		}
		return h.commands.PutGuestApp(tx, translate.Manifest(after))
	})
}

func (h *handler) removeDesired(ctx context.Context, r *diego.RemoveDesiredLRPRequest) error {
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		desired, err := findWritable(tx.Snapshot, r.ProcessGuid)
		if err != nil {
			return err
		}
		tx.Delete(desired)
		undesire(tx, r.ProcessGuid, 0)
		h.rescale(tx, r.ProcessGuid, desired.Instances, 0)
		h.commands.DeleteGuestApp(tx, r.ProcessGuid)
		return nil
	})
}

func findWritable(s *state.Snapshot, guid string) (*diego.DesiredLRP, error) {
	if desired := records.Desired.Get(s, guid); desired != nil {
		return desired, nil
	}
	if native(s.App(guid)) {
		return nil, refuse(diego.Error_InvalidRequest,
			"%q is one of belay's own apps; change it with the belay command", guid)
	}
	return nil, notDesired(guid)
}

func notDesired(guid string) error {
	return refuse(diego.Error_ResourceNotFound, "there is no desired LRP %.200q", guid)
}

func undesire(tx *state.Tx, guid string, from int32) {
	for _, slot := range slices.Collect(records.SlotsOf(tx.Snapshot, guid)) {
		if slot.Index >= from {
			put(tx, slot, external.Undesire(slot))
		}
	}
}

// rescale converges the slots that a desired LRP has, and those that its new count adds.
func (h *handler) rescale(tx *state.Tx, guid string, from, to int32) {
	h.guest.converge(tx, slices.Collect(records.SlotsOf(tx.Snapshot, guid))...)
	for index := from; index < to; index++ {
		h.guest.converge(tx, slotAt(tx.Snapshot, guid, index))
	}
}
