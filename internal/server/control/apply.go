package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Change is what a manifest does to its app.
type Change struct {
	// Before is nil for a new app. Both have their defaults filled in.
	Before, After           *model.Manifest
	Revision                int32
	Restarts, Starts, Stops int32
	// Operation is the one to wait for, or zero.
	Operation uint64
	// Failure is set for an unchanged app whose revision failed and has not started since.
	Failure *model.Crash
	// Releases names the apps whose releases a new revision waits for.
	Releases []string

	// created says that the revision is a new one.
	created bool
}

// Apply stores all of the manifests and the secrets, or none.
func (c *Controller) Apply(
	ctx context.Context, manifests []*model.Manifest, secrets ...*model.GivenSecret,
) ([]Change, error) {
	return c.applyAll(ctx, manifests, secrets, true)
}

// Plan says what Apply would do. It is the same code, with its writes taken back.
func (c *Controller) Plan(
	ctx context.Context, manifests []*model.Manifest, secrets ...*model.GivenSecret,
) ([]Change, error) {
	changes, err := c.applyAll(ctx, manifests, secrets, false)
	for i := range changes {
		changes[i].Operation = 0
	}
	return changes, err
}

func (c *Controller) applyAll(
	ctx context.Context, manifests []*model.Manifest, secrets []*model.GivenSecret, keep bool,
) ([]Change, error) {
	if len(manifests) == 0 && len(secrets) == 0 {
		return nil, refusal.Invalid("there is no manifest to apply")
	}
	manifests, err := canonical(manifests)
	if err != nil {
		return nil, err
	}
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (changes []Change, err error) {
		if err := checkGuestRoutes(tx.Snapshot, manifests); err != nil {
			return nil, err
		}
		err = tx.Try(keep, func(tx *state.Tx) error {
			if err := supplySecrets(tx, manifests, secrets); err != nil {
				return err
			}
			gating := rollout.MayWait(tx.Snapshot, manifests)
			var before []*model.App
			if gating {
				before = slices.Collect(tx.Apps())
			}
			for _, manifest := range manifests {
				if err := checkManifest(tx, manifest); err != nil {
					return err
				}
				// A plan uploads nothing, so its source need not be there.
				if err := checkSource(tx.Snapshot, manifest); err != nil && keep {
					return err
				}
				changes = append(changes, c.apply(tx, manifest, gating))
			}
			return c.relate(tx, before, changes, gating)
		})
		return changes, err
	})
}

// relate settles what the apps of an apply have to do with others. It comes after all are stored, so that one apply
// can move a route from one app to another, and its apps can refer to each other.
func (c *Controller) relate(tx *state.Tx, before []*model.App, changes []Change, gating bool) error {
	for _, change := range changes {
		app := tx.App(change.After.Name)
		if err := cmp.Or(checkRoutes(tx.Snapshot, app), certs.Apply(tx, app), c.referApp(tx, app.Name)); err != nil {
			return err
		}
	}
	if gating {
		if err := c.orderReleases(tx, before, changes); err != nil {
			return err
		}
	}
	return checkPortsKept(tx, changes)
}

// canonical validates manifests, and returns them in the form in which equal ones compare equal.
func canonical(manifests []*model.Manifest) ([]*model.Manifest, error) {
	seen := set{}
	result := make([]*model.Manifest, len(manifests))
	for i, m := range manifests {
		if err := model.ValidateManifest(m); err != nil {
			return nil, refusal.Invalid("app %s: %v", model.Quote(m.GetName()), err)
		}
		if seen[m.Name] {
			return nil, refusal.Invalid("there are two manifests for %s; keep one", m.Name)
		}
		seen[m.Name] = true
		result[i] = &model.Manifest{
			Name:             m.Name,
			Instances:        m.Instances,
			Spec:             model.WithDefaults(m.Spec),
			GeneratedSecrets: m.GeneratedSecrets,
			InitialInstances: m.InitialInstances,
			Tls:              m.Tls,
			Routes:           slices.SortedFunc(slices.Values(m.Routes), model.CompareRoutes),
		}
	}
	return result, nil
}

// checkManifest refuses one that does not go with the present state.
func checkManifest(tx *state.Tx, m *model.Manifest) error {
	old := tx.App(m.Name)
	err := cmp.Or(lookup.CheckNotGuest(old), checkKind(tx.Snapshot, m), checkSecrets(tx.Snapshot, m.Name, m.Spec),
		checkCellVersions(tx.Snapshot, m))
	if err != nil || m.Instances == nil {
		return err
	}
	return members.CheckCount(tx.Snapshot, m.Name, m.Spec, *m.Instances)
}

// apply stores one manifest. With gating, a new revision gets a gate.
func (c *Controller) apply(tx *state.Tx, m *model.Manifest, gating bool) Change {
	var change Change
	old := tx.App(m.Name)
	app := &model.App{Name: m.Name}
	if old != nil {
		app = proto.CloneOf(old)
	}
	if old == nil || old.Deleted {
		c.Operations.Supersede(tx, operations.Running(tx.Snapshot, m.Name, operations.Delete), "a new apply")
		app.Instances, app.Deleted, app.Paused, app.Revision, app.GoodRevision = cmp.Or(m.InitialInstances, 1),
			false, false, 0, 0
		app.Id, app.Stateful, app.Debts = c.options.NewID(), m.Spec.Stateful != nil, nil
		store(tx, old, workload.Of(app).Create(c.world(tx), old))
		tx.Emit(&model.Event{Type: "app.created", App: m.Name})
	} else {
		change.Before = manifestOf(tx.Snapshot, old)
	}
	instances := app.AppliedInstances()
	if m.Instances != nil {
		instances = *m.Instances
	}
	paused := m.Spec.Stateful.GetPaused()
	if paused != change.Before.GetSpec().GetStateful().GetPaused() && paused != app.Paused {
		app.Paused = paused
		announcePause(tx, app)
	}
	last, admitted, gate := app.LastRevision, app.EffectiveRevision(), app.Gate
	newRevision := setRevision(tx, app, m.Spec)
	if newRevision {
		cancelRelease(tx, app.Gate, fmt.Sprintf("a deploy of revision %d took its place", app.Revision))
		app.Gate = nil
	}
	change.created = app.LastRevision != last
	if change.created && gating {
		c.beginRelease(tx, app, admitted, gate)
	}
	// A count waits with its revision, whose guards and volume policy may be meant for that very change.
	if app.Gate.GetMeanwhile() != 0 {
		app.Gate.Instances = &instances
	} else {
		app.Instances = instances
	}
	setRoutes(tx.Snapshot, app, m.Routes)
	app.Tls = m.Tls
	tx.Put(app)

	change.After, change.Revision = manifestOf(tx.Snapshot, app), app.Revision
	had := old.GetInstances()
	if !newRevision {
		had = old.AppliedInstances()
	} else if admitted == 0 {
		had = 0
	}
	change.Starts, change.Stops = max(0, instances-had), max(0, had-instances)
	rerouted := announceRoutes(tx, old, app)

	op := &model.Operation{Kind: operations.Route, App: app.Name, Routed: rerouted}
	if app.Instances != old.GetInstances() && change.Before != nil {
		c.rescale(tx, op, old.Instances, app.Instances)
	}
	if newRevision {
		change.Restarts = workload.Of(app).Outdated(tx.Snapshot)
		change.Operation = c.beginRollout(tx, app, operations.Deploy, rerouted)
		return change
	}
	if op.Kind == operations.Scale || rerouted {
		operations.Begin(tx, op)
	}
	change.Operation, change.Failure = c.unfinished(tx, app, rerouted)
	return change
}

// unfinished says what keeps an app whose revision stays from being as its manifest says: the operation
// whose end means that it is, or the failure of its only revision.
func (c *Controller) unfinished(tx *state.Tx, app *model.App, rerouted bool) (uint64, *model.Crash) {
	for _, op := range operations.Running(tx.Snapshot, app.Name, operations.Deploy, operations.Rollback) {
		if op.Error == "" {
			// It waits for every slot, and now for the routers to have this commit too.
			op = proto.CloneOf(op)
			if rerouted {
				op.Routed, op.FinishedIn = true, 0
			}
			tx.Put(op)
			return op.Id, nil
		}
	}
	if failure := tx.Revision(app.Name, app.Revision).Failure; failure != nil && app.Instances > 0 {
		return 0, failure
	}
	for slot := range tx.Slots(app.Name) {
		for instance := range slot.Serving() {
			if instance.Revision != app.Revision {
				// It is still going back from a failed deploy.
				return c.beginRollout(tx, app, operations.Rollback, rerouted), nil
			}
		}
	}
	for _, kind := range []model.OperationKind{operations.Scale, operations.Route} {
		for _, op := range slices.Backward(operations.Running(tx.Snapshot, app.Name, kind)) {
			return op.Id, nil
		}
	}
	return 0, nil
}

func manifestOf(s *state.Snapshot, app *model.App) *model.Manifest {
	return &model.Manifest{
		Name:      app.Name,
		Instances: new(app.AppliedInstances()),
		Routes:    OwnRoutes(app.Routes),
		Tls:       app.Tls,
		Spec:      s.Revision(app.Name, app.Revision).Spec,
	}
}

// checkKind refuses to turn an app into another kind, whose instances could not take over from its own.
func checkKind(s *state.Snapshot, m *model.Manifest) error {
	old := s.App(m.Name)
	if old == nil {
		return nil
	}
	if was := s.Revision(old.Name, old.Revision).Spec.Kind(); was != m.Spec.Kind() {
		return refusal.Conflict("%s is of the kind %s, and cannot turn into %s; "+
			"choose another name, or let `belay delete %s` finish first",
			m.Name, was, m.Spec.Kind(), m.Name)
	}
	return nil
}

// checkSource refuses a manifest whose source was not uploaded for its app. It says nothing of other apps'.
func checkSource(s *state.Snapshot, m *model.Manifest) error {
	source := m.Spec.Source
	if source == nil {
		return nil
	}
	if upload := s.Upload(source.Digest); upload.GetClaims()[m.Name] == nil || upload.Size != source.Size {
		return refusal.Conflict("the source of %s has not been uploaded for it, or has lain unused too long; "+
			"`belay apply` uploads it", m.Name)
	}
	return nil
}
