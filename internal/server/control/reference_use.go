package control

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/server/state"
)

// This file keeps each internal endpoint for as long as something wants or holds a reference to it.

func wants(s *state.Snapshot, r state.Referrer) bool {
	app := s.App(r.App)
	return r.Task == "" && app != nil && !app.Deleted && app.Revision == r.Revision
}

// WantedBy names the apps whose present revision has a reference.
func WantedBy(s *state.Snapshot, reference model.Reference) (apps []string) {
	for r := range s.Referrers(reference) {
		if wants(s, r) {
			apps = append(apps, r.App)
		}
	}
	return apps
}

// onStandby names the apps that have a reference in a revision which their instances or jobs keep for now.
func onStandby(s *state.Snapshot, reference model.Reference) (apps []string) {
	for r := range s.Referrers(reference) {
		if r.Task == "" && slices.Contains(revisions.Standby(s, s.App(r.App)), r.Revision) {
			apps = append(apps, r.App)
		}
	}
	return slices.Compact(apps)
}

// Holders names what runs a referrer's spec, or may yet although nobody wants it.
func Holders(s *state.Snapshot, r state.Referrer) (names []string) {
	if r.Task != "" {
		return []string{"task " + r.Task}
	}
	names = revisions.SlotsWith(s, r.App, r.Revision)
	if len(names) == 0 && !wants(s, r) && slices.Contains(revisions.Startable(s, s.App(r.App)), r.Revision) {
		// A failed deploy would go back to it, or it may start yet.
		return []string{fmt.Sprintf("revision %d of %s", r.Revision, r.App)}
	}
	return names
}

func needed(s *state.Snapshot, reference model.Reference) bool {
	for r := range s.Referrers(reference) {
		if wants(s, r) {
			return true
		}
	}
	for r := range s.Referrers(reference) {
		if len(Holders(s, r)) > 0 {
			return true
		}
	}
	return false
}

// affected is what some writes may have changed about references.
type affected struct {
	// referrers may have let go of endpoints, targets may have got their first or lost their last, and
	// cells may need others.
	referrers, targets, cells set
	references                []model.Reference
	revisionsGone             bool
}

func (a *affected) note(s *state.Snapshot, change state.Change) {
	for _, record := range []proto.Message{change.Before, change.After} {
		switch r := record.(type) {
		case *model.App:
			a.referrers[r.Name], a.targets[r.Name] = true, true
		case *model.Endpoint:
			a.targets[r.App] = true
		case *model.Revision:
			if change.After == nil {
				a.references = append(a.references, r.Spec.References()...)
			}
		case *model.Slot:
			a.referrers[r.App] = true
			for _, instance := range r.Instances() {
				// A revision that has gone in these writes may have had some.
				if instance.Cell != "" && (len(s.References(r.App, instance.Revision)) > 0 ||
					a.revisionsGone && s.Revision(r.App, instance.Revision) == nil) {
					a.cells[instance.Cell] = true
				}
			}
		case *model.Timetable:
			a.referrers[r.App] = true
		case *model.Task:
			a.references = append(a.references, r.Spec.References()...)
		case *model.Run:
			if references := r.Spec.References(); len(references) > 0 {
				a.references, a.cells[r.Cell] = append(a.references, references...), true
			}
		case *model.Router:
			if r.Proxy && change.Before == nil {
				a.cells[r.Name] = true
			}
		}
	}
}

// followReferences does what some writes imply: it removes the internal endpoints that are neither wanted nor
// held, notes on apps whether they have any, and on proxies which apps they carry.
func (c *Controller) followReferences(tx *state.Tx, changes []state.Change) {
	if len(changes) == 0 {
		return
	}
	a := affected{referrers: set{}, targets: set{}, cells: set{}}
	a.revisionsGone = slices.ContainsFunc(changes, func(c state.Change) bool {
		return c.Kind == state.KindRevision && c.After == nil
	})
	for _, change := range changes {
		a.note(tx.Snapshot, change)
	}
	for app := range a.referrers {
		for references := range tx.ReferencesOf(app) {
			a.references = append(a.references, references...)
		}
	}
	slices.SortFunc(a.references, model.CompareReferences)
	for _, r := range slices.Compact(a.references) {
		if e := tx.Endpoint(r.Endpoint()); e != nil && !needed(tx.Snapshot, r) {
			removeEndpoint(tx, e)
		}
	}
	for _, name := range a.targets.sorted() {
		markReferenced(tx, name)
	}
	for _, cell := range a.cells.sorted() {
		c.Machines.SetProxiedApps(tx, cell, referredToOn)
	}
}

func markReferenced(tx *state.Tx, name string) {
	app := tx.App(name)
	if app == nil || app.Guest || app.Referenced == (len(slices.Collect(tx.InternalEndpoints(name))) > 0) {
		return
	}
	app = proto.CloneOf(app)
	app.Referenced = !app.Referenced
	tx.Put(app)
	for _, op := range slices.Collect(tx.RunningOperations()) {
		if app.Referenced && !op.Routed && slices.Contains(op.Apps, name) {
			op = proto.CloneOf(op)
			op.Routed, op.FinishedIn = true, 0
			tx.Put(op)
		}
	}
}
