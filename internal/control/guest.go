package control

import (
	"context"
	"iter"
	"time"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// Guest is another orchestrator's API, served from this state. It has records of its own, and in them the
// slots of its apps that none of our cells has taken: those that wait for a cell, and those on cells that
// are not ours. An index is ours exactly while its model.Slot has a current instance.
type Guest interface {
	// Reset says that the state was loaded anew.
	Reset()
	// Reconcile runs on the writer's goroutine, at least once in each round and so at least twice a second,
	// and again for as long as anyone writes. Changes are the commit's writes since the last call, its own
	// among them. Silence counts only since able.
	Reconcile(tx *state.Tx, changes []state.Change, able time.Time)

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

// Do runs a command of the guest's, and returns once its commit is stored.
func (c *Controller) Do(ctx context.Context, command state.Command) error { return c.writer.Do(ctx, command) }

// PutGuestApp makes or changes one of the guest's apps. A new spec is rolled out like any deploy. It
// refuses a name that one of our own apps has, and leaves out any route that one of them has.
func (c *Controller) PutGuestApp(tx *state.Tx, m *model.Manifest) error {
	panic("to come")
}

// DeleteGuestApp unroutes one of the guest's apps and stops its instances on our cells.
func (c *Controller) DeleteGuestApp(tx *state.Tx, name string) {
	panic("to come")
}

// Retire unroutes the current instance of one of our slots, and starts its replacement without awaiting the exit.
func (c *Controller) Retire(tx *state.Tx, slot *model.Slot) {
	app := tx.App(slot.App)
	store(tx, app, lifecycle.RestartNow(c.world(tx), lifecycle.App{App: app, Slots: []*model.Slot{slot}}))
}
