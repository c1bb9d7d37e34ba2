package control

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Scale sets an app's instance count.
func (c *Controller) Scale(ctx context.Context, name string, instances int32) (uint64, error) {
	if instances < 0 || instances > model.MaxInstances {
		return 0, refusal.Invalid("an app has from 0 to %d instances, not %d", model.MaxInstances, instances)
	}
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.OwnApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: operations.Scale, App: name, EndIndex: instances}
		if app.Stateful && instances > model.MaxMembers {
			return 0, refusal.Invalid("a stateful app has at most %d members, not %d", model.MaxMembers, instances)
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
			app.Instances = instances
			if app.Gate != nil {
				app.Gate.Instances = nil // This is the later word.
			}
			op.Routed, err = reroute(tx, app)
		}
		return operations.BeginOrJoin(tx, op), err
	})
}

// rescale makes op wait for the slots that a new count adds, and for those that an earlier one still owes.
func (c *Controller) rescale(tx *state.Tx, op *model.Operation, from, to int32) {
	op.Kind, op.FirstIndex, op.EndIndex, op.Total = operations.Scale, from, to, max(from-to, to-from)
	earlier := operations.Running(tx.Snapshot, op.App, operations.Scale)
	for _, other := range earlier {
		op.FirstIndex = min(op.FirstIndex, other.FirstIndex)
	}
	c.Operations.Supersede(tx, earlier, fmt.Sprintf("a scale to %d", to))
	announceScale(tx, op.App, from, to)
}

func announceScale(tx *state.Tx, app string, from, to int32) {
	tx.Emit(&model.Event{Type: "app.scaled", App: app, Message: fmt.Sprintf("from %d to %d", from, to)})
}

// checkCount refuses a count that would remove a member which the app cannot do without, or that differs from a fixed
// one.
func (c *Controller) checkCount(tx *state.Tx, name string, spec *model.Spec, instances int32) error {
	app := tx.App(name)
	if why := spec.GetStateful().GetFixedCount(); why != "" {
		return checkFixedCount(tx.Snapshot, name, instances, why)
	}
	why := spec.GetStateful().GetNoScaleDown()
	if why == "" || app.GetDeleted() || instances >= app.GetInstances() {
		return nil
	}
	if slot := members.Joined(c.memberWorld(tx), withMembers(tx.Snapshot, app), instances); slot != nil {
		return refusal.Conflict("%s cannot go down to %d, since %s has joined it: %s",
			app.Name, instances, slot.Name(), why)
	}
	return nil
}

func checkFixedCount(s *state.Snapshot, name string, instances int32, why string) error {
	if app := s.App(name); app != nil && !app.Deleted {
		if instances != app.Instances {
			return refusal.Conflict("%s cannot go from %d to %d: %s", name, app.Instances, instances, why)
		}
		return nil
	}
	var had int32
	for volume := range s.VolumesOf(name) {
		if volume.State == volumeKept {
			had = max(had, volume.Index+1)
		}
	}
	if had != 0 && had != instances {
		return refusal.Conflict("%s cannot have %d members, since it would get the volumes of an earlier %d; "+
			"keep that count, or remove them with `belay volume rm`",
			name, instances, had)
	}
	return nil
}
