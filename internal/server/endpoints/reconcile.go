package endpoints

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/references"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

type set = map[string]bool

// affected is what some writes may have changed about references.
type affected struct {
	// referrers may have let go of endpoints, targets may have got their first or lost their last, and
	// cells may need others.
	referrers, targets, cells set
	references                []model.Reference
	revisionsGone             bool
}

func (a *affected) add(s *state.Snapshot, change state.Change) {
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
				gone := a.revisionsGone && s.Revision(r.App, instance.Revision) == nil
				if instance.Cell != "" && (gone || len(s.References(r.App, instance.Revision)) > 0) {
					a.cells[instance.Cell] = true
				}
			}
		case *model.Timetable:
			a.referrers[r.App] = true
		case *model.Task:
			a.references = append(a.references, r.Spec.References()...)
		case *model.Run:
			if some := r.Spec.References(); len(some) > 0 {
				a.references = append(a.references, some...)
				a.cells[r.Cell] = true
			}
		case *model.Router:
			if r.Proxy && change.Before == nil {
				a.cells[r.Name] = true
			}
		}
	}
}

// Reconcile does what some writes imply: it removes the internal endpoints that are neither wanted nor
// held, notes on apps whether they have any, and on proxies which apps they proxy.
func Reconcile(tx *state.Tx, changes []state.Change, registry *machines.Registry) {
	if len(changes) == 0 {
		return
	}
	a := affected{referrers: set{}, targets: set{}, cells: set{}}
	a.revisionsGone = slices.ContainsFunc(changes, func(c state.Change) bool {
		return c.Kind == state.KindRevision && c.After == nil
	})
	for _, change := range changes {
		a.add(tx.Snapshot, change)
	}
	for app := range a.referrers {
		for some := range tx.ReferencesOf(app) {
			a.references = append(a.references, some...)
		}
	}
	slices.SortFunc(a.references, model.CompareReferences)
	for _, r := range slices.Compact(a.references) {
		if e := tx.Endpoint(r.Endpoint()); e != nil && !references.Needed(tx.Snapshot, r) {
			Remove(tx, e)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.targets)) {
		markReferenced(tx, name)
	}
	for _, cell := range slices.Sorted(maps.Keys(a.cells)) {
		registry.SetProxiedApps(tx, cell, referredToOn)
	}
}

// markReferenced records on an app whether it has any internal endpoint.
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
			operations.AwaitRouters(tx, op)
		}
	}
}

// referredToOn returns the apps that a cell's instances and tasks refer to.
func referredToOn(s *state.Snapshot, cell string) set {
	apps := set{}
	add := func(some []model.Reference) {
		for _, r := range some {
			apps[r.App] = true
		}
	}
	for slot := range s.SlotsOn(cell) {
		for _, instance := range slot.Instances() {
			if instance.Cell == cell {
				add(s.References(slot.App, instance.Revision))
			}
		}
	}
	for run := range s.RunsOn(cell) {
		add(run.Spec.References())
	}
	return apps
}
