package control

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// A companion is a stateful app that serves one other, as an ensemble of coordinators serves a database.

// StatefulOf is that part of the spec that an app wants. It is nil if the app is, or is not stateful.
func StatefulOf(s *state.Snapshot, app *model.App) *model.Stateful {
	return s.Revision(app.GetName(), app.GetRevision()).GetSpec().GetStateful()
}

// CompanionOf returns the companion that an app wants or one of its members may still use, or nil.
func CompanionOf(s *state.Snapshot, name string) *model.App {
	wanted := StatefulOf(s, s.App(name)).GetCompanion()
	for slot := range s.Slots(name) {
		if wanted != "" {
			break
		}
		wanted = s.Revision(name, slot.Member.GetRevision()).GetSpec().GetStateful().GetCompanion()
		if instance := slot.OnVolume(); wanted == "" && instance != nil {
			wanted = s.Revision(name, instance.Revision).GetSpec().GetStateful().GetCompanion()
		}
	}
	if companion := s.App(wanted); companion != nil && StatefulOf(s, companion).GetPartOf() == name {
		return companion
	}
	return nil
}

// served returns the name of the app that uses a companion, if any does.
func served(s *state.Snapshot, app *model.App) string {
	if name := StatefulOf(s, app).GetPartOf(); name != "" && CompanionOf(s, name).GetName() == app.Name {
		return name
	}
	return ""
}

// partsOf lists the apps that are deleted after one, whether or not it still uses them.
func partsOf(s *state.Snapshot, app *model.App) []*model.App {
	if !app.Stateful {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(s.Apps()), func(other *model.App) bool {
		return !other.Stateful || StatefulOf(s, other).GetPartOf() != app.Name
	})
}

// wakeParts lets the companions go on that may have waited for an app to leave a cell.
func (c *Controller) wakeParts(tx *state.Tx, app *model.App) {
	for revision := range tx.Revisions(app.Name) {
		if name := revision.Spec.GetStateful().GetCompanion(); name != "" {
			c.agenda.due[name] = true
		}
	}
}

// checkNotServing refuses to delete a companion from under its app.
func checkNotServing(s *state.Snapshot, app *model.App) error {
	if name := served(s, app); name != "" && !app.Deleted {
		return refusal.Conflict("%s is in use by %s; `belay delete %s` removes both, "+
			"and --force removes this one all the same", app.Name, name, name)
	}
	return nil
}

// checkCompanion refuses a revision whose companion is not there, as after it was deleted.
func checkCompanion(s *state.Snapshot, name string) error {
	wanted := StatefulOf(s, s.App(name)).GetCompanion()
	if companion := CompanionOf(s, name); wanted != "" && (companion == nil || companion.Deleted) {
		return refusal.NotFound("%s needs the app %s, which does not exist; apply the manifest that describes both",
			name, wanted)
	}
	return nil
}
