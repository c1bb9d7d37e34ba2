package control

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// This file stores the steps of a pending release. Package rollout decides them.

// beginRelease makes the new revision of an app, which the caller has yet to store, wait for its release. Instances
// keep the effective revision meanwhile. Old is the pending release that it had. orderReleases says whom it waits for.
func (c *Controller) beginRelease(tx *state.Tx, app *model.App, effective int32, old *model.Gate) {
	revision := proto.CloneOf(tx.Revision(app.Name, app.Revision))
	revision.Gated = true
	tx.Put(revision)
	app.Gate = &model.Gate{Meanwhile: effective, Awaits: old.GetAwaits()}
	if revision.Spec.Release != nil {
		// The task is stored now, so that if commits are lost, the cells are asked whether they have run it.
		app.Gate.Task = c.options.NewID()
		tx.Put(tasks.NewRelease(revision, app.Gate.Task, tx.Now))
	}
}

// cancelRelease calls off an app's release command, unless it has started: half a migration is worse than a whole one.
func cancelRelease(tx *state.Tx, pending *model.Gate, why string) {
	if task := tx.Task(pending.GetTask()); task.GetState() == tasks.Pending {
		failTask(tx, task, "it was called off: "+why)
	}
}

// orderReleases has the apps of an apply wait for each other's releases. Before has every app as it was.
func (c *Controller) orderReleases(tx *state.Tx, before []*model.App, changes []Change) error {
	var names []string
	for _, change := range changes {
		names = append(names, change.After.Name)
	}
	followers, err := rollout.FollowNewReleases(tx.Snapshot, names)
	if err != nil {
		return err
	}
	for _, app := range followers {
		tx.Put(app)
	}
	gates := rollout.OrderReleases(tx.Snapshot, names)
	for i, name := range names {
		if gates[name] == nil {
			continue
		}
		app := proto.CloneOf(tx.App(name))
		app.Gate = gates[name]
		tx.Put(app)
		if (rollout.Verdict{Gate: app.Gate}).Released() {
			c.finishRelease(tx, app)
		} else if changes[i].created {
			changes[i].Releases = rollout.Releases(app)
			tx.Emit(rollout.HeldEvent(app))
		}
	}
	return rollout.CheckMovedRoutes(tx.Snapshot, before, names)
}

// reconcileRelease takes the step that is due for an app with a pending release.
func (c *Controller) reconcileRelease(tx *state.Tx, app *model.App) {
	verdict := rollout.CheckRelease(tx.Snapshot, app)
	switch {
	case verdict.Failure != nil:
		verdict.Failure.Time = timestamppb.New(tx.Now)
		next, failure := rollout.FailRelease(tx.Snapshot, app, verdict.Failure)
		cancelRelease(tx, app.Gate, verdict.Failure.Reason)
		putRouted(tx, next)
		recordFailure(tx, app.Name, failure)
	case verdict.Released():
		tx.Emit(&model.Event{Type: "revision.released", App: app.Name, Revision: app.Revision})
		c.finishRelease(tx, app)
	default:
		if task := tx.Task(verdict.Gate.Task); task.GetState() == tasks.Pending {
			tx.Put(tasks.WithHeld(task, verdict.Held))
		}
		app = proto.CloneOf(app)
		app.Gate = verdict.Gate
		tx.Put(app)
		c.agenda.await(app.Name, maps.Keys(app.Gate.Needs))
		c.agenda.await(app.Name, maps.Keys(app.Gate.Awaits))
		c.agenda.await(app.Name, slices.Values(app.Gate.Dependencies))
	}
}

// finishRelease lets an app's instances have its newest revision, and the count that was applied with it.
func (c *Controller) finishRelease(tx *state.Tx, app *model.App) {
	revision := proto.CloneOf(tx.Revision(app.Name, app.Revision))
	revision.Gated = false
	revision.Previous = app.GoodRevision // Another may have proven itself meanwhile.
	tx.Put(revision)
	if app.AppliedInstances() != app.Instances {
		// The deploy waits for every slot, so this needs no operation of its own.
		c.rescale(tx, &model.Operation{App: app.Name}, app.Instances, app.AppliedInstances())
	}
	app = proto.CloneOf(app)
	app.Instances = app.AppliedInstances()
	app.Gate = nil
	putRouted(tx, app)
}
