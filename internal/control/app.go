package control

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/members"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// Scale sets an app's instance count.
func (c *Controller) Scale(ctx context.Context, name string, instances int32) (uint64, error) {
	if instances < 0 || instances > model.MaxInstances {
		return 0, refuse(Invalid, "an app has from 0 to %d instances, not %d", model.MaxInstances, instances)
	}
	return Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		app, err := findOwnApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: kindScale, App: name, EndIndex: instances}
		if app.Stateful && instances > model.MaxMembers {
			return 0, refuse(Invalid, "a stateful app has at most %d members, not %d", model.MaxMembers, instances)
		}
		if err := c.checkCount(tx, name, tx.Revision(name, app.Revision).Spec, instances); err != nil {
			return 0, err
		}
		if app.Gate.GetFailed() && instances > 0 {
			return 0, checkAdmitted(tx.Snapshot, app)
		}
		if instances != app.Instances {
			c.rescale(tx, op, app.Instances, instances)
		}
		if instances != app.Instances || instances != app.AppliedInstances() {
			app = proto.CloneOf(app)
			if app.Instances = instances; app.Gate != nil {
				app.Gate.Instances = nil // This is the later word.
			}
			op.Routed, err = reroute(tx, app)
		}
		return beginOrJoin(tx, op), err
	})
}

// rescale makes op wait for the slots that a new count adds, and for those that an earlier one still owes.
func (c *Controller) rescale(tx *state.Tx, op *model.Operation, from, to int32) {
	op.Kind, op.FirstIndex, op.EndIndex, op.Total = kindScale, from, to, max(from-to, to-from)
	earlier := running(tx.Snapshot, op.App, kindScale)
	for _, other := range earlier {
		op.FirstIndex = min(op.FirstIndex, other.FirstIndex)
	}
	c.supersede(tx, earlier, fmt.Sprintf("a scale to %d", to))
	announceScale(tx, op.App, from, to)
}

func announceScale(tx *state.Tx, app string, from, to int32) {
	tx.Emit(&model.Event{Type: "app.scaled", App: app, Message: fmt.Sprintf("from %d to %d", from, to)})
}

// Restart replaces the instance in one of an app's slots, or with a nil index in all.
func (c *Controller) Restart(ctx context.Context, name string, index *int32, now bool) (uint64, error) {
	return Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		app, err := findLiveApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		if err := checkAdmitted(tx.Snapshot, app); err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: kindRestart, App: name, EndIndex: app.Instances}
		picked := lifecycle.App{App: app}
		if index == nil {
			picked = withSlots(tx.Snapshot, app)
		} else {
			slot, err := FindSlot(tx.Snapshot, app, *index)
			if err != nil {
				return 0, err
			}
			if app.Guest && slot.Current == nil {
				return 0, refuse(Conflict, "%s is not on one of belay's cells", slot.Name())
			}
			picked.Slots, op.FirstIndex, op.EndIndex = []*model.Slot{slot}, *index, *index+1
		}

		id := beginOrJoin(tx, op)
		switch {
		case app.Stateful:
			storeMembers(tx, app, members.Restart(c.memberWorld(tx), members.App{App: picked}, now))
		case now:
			store(tx, app, lifecycle.RestartNow(c.world(tx), picked))
		default:
			store(tx, app, lifecycle.Restart(c.world(tx), picked))
		}
		return id, nil
	})
}

// Delete takes an app's routes away and stops its instances. Its record goes with the last of them. With an
// ID, it spares an app of that name that has another.
func (c *Controller) Delete(ctx context.Context, name, appID string) (uint64, error) {
	return c.delete(ctx, name, appID, false)
}

// ForceDelete is Delete, even of an app that others refer to.
func (c *Controller) ForceDelete(ctx context.Context, name, appID string) (uint64, error) {
	return c.delete(ctx, name, appID, true)
}

func (c *Controller) delete(ctx context.Context, name, appID string, force bool) (uint64, error) {
	return Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		app, err := FindApp(tx.Snapshot, name)
		if err := cmp.Or(err, checkOwn(app)); err != nil {
			return 0, err
		}
		switch {
		case appID == "" && app.Stateful:
			return 0, refuse(Invalid, "%s is stateful, so a delete must give its ID", name)
		case appID != "" && appID != app.Id:
			return 0, refuse(Conflict, "%s was deleted and created again since this delete was asked for, so it is left alone", name)
		}
		op := &model.Operation{Kind: kindDelete, App: name}
		err = cmp.Or(checkUnreferenced(tx, app), checkNotServing(tx.Snapshot, app))
		for _, part := range partsOf(tx.Snapshot, app) {
			op.Apps, err = append(op.Apps, part.Name), cmp.Or(err, checkUnreferenced(tx, part))
		}
		if err != nil && !force {
			return 0, err
		}
		id := beginOrJoin(tx, op)
		c.markDeleted(tx, app)
		return id, nil
	})
}

func (c *Controller) markDeleted(tx *state.Tx, app *model.App) {
	c.supersede(tx, running(tx.Snapshot, app.Name, kindDeploy, kindRollback, kindRestart, kindScale, kindRoute), "a delete")
	app = proto.CloneOf(app)
	app.Deleted, app.Instances, app.Routes = true, 0, nil
	// The members that are left must not take on a revision that was never released.
	app.Revision, app.Gate = cmp.Or(app.Admitted(), app.Revision), nil
	tx.Put(app)
	stopManaged(tx, app.Name)
}

// SetPaused pauses or resumes an app's deploys and restarts. It returns those that are under way.
func (c *Controller) SetPaused(ctx context.Context, name string, paused bool) ([]uint64, error) {
	return Ask(ctx, c, func(tx *state.Tx) ([]uint64, error) {
		app, err := findLiveApp(tx.Snapshot, name)
		if err != nil {
			return nil, err
		}
		if app.Paused != paused {
			app = proto.CloneOf(app)
			app.Paused = paused
			tx.Put(app)
			announcePause(tx, app)
		}
		var ids []uint64
		for _, op := range running(tx.Snapshot, name, kindDeploy, kindRollback, kindRestart) {
			ids = append(ids, op.Id)
		}
		return ids, nil
	})
}

func announcePause(tx *state.Tx, app *model.App) {
	event := &model.Event{Type: "app.resumed", App: app.Name}
	if app.Paused {
		event.Type = "app.paused"
	}
	tx.Emit(event)
}
