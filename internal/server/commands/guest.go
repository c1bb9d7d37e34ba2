package commands

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/state"
)

// PutGuestApp makes or changes one of the guest's apps. A new spec is rolled out like any deploy. It
// refuses a name that one of our own apps has.
func (c Service) PutGuestApp(tx *state.Tx, m *model.Manifest) error {
	old := tx.App(m.Name)
	if old != nil && !old.Guest {
		return refusal.Conflict("%s is the name of one of belay's own apps", m.Name)
	}
	app := &model.App{Name: m.Name, Guest: true, LastRevision: old.GetLastRevision()}
	if old == nil || old.Deleted {
		app.Id = c.NewID()
		tx.Emit(&model.Event{Type: "app.created", App: m.Name})
	} else {
		app = proto.CloneOf(old)
		if old.Instances != m.GetInstances() {
			apps.EmitScaled(tx, m.Name, old.Instances, m.GetInstances())
		}
	}
	app.Instances, app.Routes = m.GetInstances(), m.Routes
	apps.EmitRouted(tx, old, app)
	renewCredentials(tx, app, m.Spec)
	apps.SetRevision(tx, app, m.Spec)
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

// DeleteGuestApp unroutes one of the guest's apps and stops its instances on our cells.
func (c Service) DeleteGuestApp(tx *state.Tx, name string) {
	if app := tx.App(name); app.GetGuest() {
		apps.MarkDeleted(tx, c.Operations, app)
	}
}

// Retire unroutes the current instance of one of our slots, and starts its replacement without awaiting the exit.
func (c Service) Retire(tx *state.Tx, slot *model.Slot) {
	app := tx.App(slot.App)
	apps.PutPlan(tx, app, lifecycle.Retire(c.World(tx).World, app, slot))
}
