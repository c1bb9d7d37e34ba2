package control

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/workload"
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
		if err := workload.Of(app).CheckScale(tx.Snapshot, instances); err != nil {
			return 0, err
		}
		if app.Gate.GetFailed() && instances > 0 {
			return 0, rollout.CheckReleased(tx.Snapshot, app)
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
