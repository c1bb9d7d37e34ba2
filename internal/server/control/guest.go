package control

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// Guest is another orchestrator's API, served from this state. It has records of its own, and in them the
// slots of its apps that none of our cells has taken: those that wait for a cell, and those on cells that
// are not ours. An index is ours exactly while its model.Slot has a current instance.
type Guest interface {
	// Reset says that the state was loaded anew.
	Reset()
	// Reconcile runs on the writer's goroutine, at least once in each round and so at least twice a second,
	// and again for as long as anyone writes. Changes are the commit's writes since the last call, its own
	// among them. Silence counts only since upSince.
	Reconcile(tx *state.Tx, changes []state.Change, upSince time.Time)

	// Slots shows an app's slots in the guest's records, in the order of their indices, for routing,
	// placement and listings. Any goroutine may call it and the next two.
	//
	// A current instance that is pending wants one of our cells. One that is ready is routed, and has its
	// ports in the order of the app's spec, with zero for those that it lacks. IDs are unique in the cluster.
	Slots(s *state.Snapshot, app string) iter.Seq[*model.Slot]
	// Slot is one of Slots, or nil.
	Slot(s *state.Snapshot, app string, index int32) *model.Slot
	// SlotOf says which of Slots a change is about, if any.
	SlotOf(change state.Change) (app string, index int32, ok bool)

	// Unplaced notes why a pending instance fits on none of our cells. It is not called while there are none.
	Unplaced(tx *state.Tx, app string, index int32, reason string)
	// Yield drops the guest's pending instance, since one of our cells takes the index in this commit.
	Yield(tx *state.Tx, app string, index int32)
}

func (c *Controller) guestSlots(s *state.Snapshot, app *model.App) iter.Seq[*model.Slot] {
	if !app.GetGuest() || c.Guest == nil {
		return slices.Values([]*model.Slot(nil))
	}
	return c.Guest.Slots(s, app.Name)
}

// Slots lists an app's slots and then the guest's, so an index may come twice. Any goroutine may call
// it and the next two.
func (c *Controller) Slots(s *state.Snapshot, app *model.App) iter.Seq[*model.Slot] {
	return func(yield func(*model.Slot) bool) {
		for _, slots := range []iter.Seq[*model.Slot]{s.Slots(app.Name), c.guestSlots(s, app)} {
			for slot := range slots {
				if !yield(slot) {
					return
				}
			}
		}
	}
}

// SlotsAt returns the slot at an index, and the guest's. Either may be nil.
func (c *Controller) SlotsAt(s *state.Snapshot, app *model.App, index int32) [2]*model.Slot {
	slots := [2]*model.Slot{s.Slot(app.GetName(), index)}
	if app.GetGuest() && c.Guest != nil {
		slots[1] = c.Guest.Slot(s, app.Name, index)
	}
	return slots
}

// SlotOf says which index of which app a change is about, if any.
func (c *Controller) SlotOf(change state.Change) (app string, index int32, ok bool) {
	if before, after := state.Records[*model.Slot](change); change.Kind == state.KindSlot {
		slot := cmp.Or(before, after)
		return slot.App, slot.Index, true
	}
	if c.Guest == nil {
		return "", 0, false
	}
	return c.Guest.SlotOf(change)
}
