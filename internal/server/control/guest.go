package control

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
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

// PutGuestApp makes or changes one of the guest's apps. A new spec is rolled out like any deploy. It
// refuses a name that one of our own apps has.
func (c *Controller) PutGuestApp(tx *state.Tx, m *model.Manifest) error {
	old := tx.App(m.Name)
	if old != nil && !old.Guest {
		return refusal.Conflict("%s is the name of one of belay's own apps", m.Name)
	}
	app := &model.App{Name: m.Name, Guest: true, LastRevision: old.GetLastRevision()}
	if old == nil || old.Deleted {
		app.Id = c.options.NewID()
		tx.Emit(&model.Event{Type: "app.created", App: m.Name})
	} else {
		app = proto.CloneOf(old)
		if old.Instances != m.GetInstances() {
			announceScale(tx, m.Name, old.Instances, m.GetInstances())
		}
	}
	app.Instances, app.Routes = m.GetInstances(), m.Routes
	announceRoutes(tx, old, app)
	renewCredentials(tx, app, m.Spec)
	setRevision(tx, app, m.Spec)
	tx.Put(app)
	return nil
}

// renewCredentials gives an app's revision a spec that differs only in how its image is pulled, which is no
// reason to restart anything.
func renewCredentials(tx *state.Tx, app *model.App, spec *model.Spec) {
	revision := tx.Revision(app.Name, app.Revision)
	if old := revision.GetSpec().GetImage(); old == nil || spec.Image == nil || proto.Equal(old, spec.Image) {
		return
	}
	revision = proto.CloneOf(revision)
	revision.Spec.Image.Username, revision.Spec.Image.Password = spec.Image.Username, spec.Image.Password
	if model.SameSettings(revision.Spec, spec) {
		tx.Put(revision)
	}
}

// Routes returns those of an app's routes that routers serve: a guest's app does not get one for as long as
// an app of our own has it.
func Routes(s *state.Snapshot, app *model.App) []*model.Route {
	if !app.Guest {
		return app.Routes
	}
	return slices.DeleteFunc(slices.Clone(app.Routes), func(route *model.Route) bool {
		for owner := range s.RouteOwners(route) {
			if !s.App(owner).Guest {
				return true
			}
		}
		return false
	})
}

// DeleteGuestApp unroutes one of the guest's apps and stops its instances on our cells.
func (c *Controller) DeleteGuestApp(tx *state.Tx, name string) {
	if app := tx.App(name); app.GetGuest() {
		c.markDeleted(tx, app)
	}
}

func (c *Controller) guestSlots(s *state.Snapshot, app *model.App) iter.Seq[*model.Slot] {
	if !app.GetGuest() || c.options.Guest == nil {
		return slices.Values([]*model.Slot(nil))
	}
	return c.options.Guest.Slots(s, app.Name)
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
	if app.GetGuest() && c.options.Guest != nil {
		slots[1] = c.options.Guest.Slot(s, app.Name, index)
	}
	return slots
}

// SlotOf says which index of which app a change is about, if any.
func (c *Controller) SlotOf(change state.Change) (app string, index int32, ok bool) {
	if before, after := state.Records[*model.Slot](change); change.Kind == state.KindSlot {
		slot := cmp.Or(before, after)
		return slot.App, slot.Index, true
	}
	if c.options.Guest == nil {
		return "", 0, false
	}
	return c.options.Guest.SlotOf(change)
}

// Retire unroutes the current instance of one of our slots, and starts its replacement without awaiting the exit.
func (c *Controller) Retire(tx *state.Tx, slot *model.Slot) {
	app := tx.App(slot.App)
	store(tx, app, lifecycle.Retire(c.world(tx).World, app, slot))
}
