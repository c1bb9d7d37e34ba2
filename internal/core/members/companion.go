package members

import (
	"cmp"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
)

// A companion is a stateful app that serves one other, as an ensemble of coordinators serves a database.

// StatefulOf is the stateful part of an app's newest spec. It is nil for a nil app and for a stateless one.
func StatefulOf(s State, app *model.App) *model.Stateful {
	return s.Revision(app.GetName(), app.GetRevision()).GetSpec().GetStateful()
}

// CompanionOf returns the companion that an app wants, or that one of its members may still use, or nil.
func CompanionOf(s State, name string) *model.App {
	in := func(revision int32) string { return s.Revision(name, revision).GetSpec().GetStateful().GetCompanion() }
	wanted := in(s.App(name).GetRevision())
	for slot := range s.Slots(name) {
		if wanted != "" {
			break
		}
		wanted = cmp.Or(in(slot.Member.GetRevision()), in(slot.OnVolume().GetRevision()))
	}
	if companion := s.App(wanted); StatefulOf(s, companion).GetPartOf() == name {
		return companion
	}
	return nil
}

// Companions names the companions of all of an app's revisions. They may wait for the app to leave a cell.
func Companions(s State, app string) (names []string) {
	for revision := range s.Revisions(app) {
		if name := revision.Spec.GetStateful().GetCompanion(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Parts lists the apps that are deleted after a stateful one, whether or not it still uses them.
func Parts(s State, app string) []*model.App {
	return slices.DeleteFunc(slices.Collect(s.Apps()), func(other *model.App) bool {
		return !other.Stateful || StatefulOf(s, other).GetPartOf() != app
	})
}

// CheckUnusedCompanion refuses to delete a companion that its app still uses.
func CheckUnusedCompanion(s State, app *model.App) error {
	user := StatefulOf(s, app).GetPartOf()
	if user == "" || app.Deleted || CompanionOf(s, user).GetName() != app.Name {
		return nil
	}
	return refusal.Conflict(
		"%s is in use by %s; `belay delete %[2]s` removes both, and --force removes this one all the same",
		app.Name, user)
}

// CheckCompanion refuses a revision whose companion does not exist, as after it was deleted.
func CheckCompanion(s State, name string) error {
	wanted := StatefulOf(s, s.App(name)).GetCompanion()
	if companion := CompanionOf(s, name); wanted != "" && (companion == nil || companion.Deleted) {
		return refusal.NotFound(
			"%s needs the app %s, which does not exist; apply the manifest that describes both", name, wanted)
	}
	return nil
}
