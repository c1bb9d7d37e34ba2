package commands

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/routes"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Scale sets an app's instance count.
func (c Service) Scale(ctx context.Context, name string, instances int32) (uint64, error) {
	if instances < 0 || instances > model.MaxInstances {
		return 0, refusal.Invalid("an app has from 0 to %d instances, not %d", model.MaxInstances, instances)
	}
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		app, err := lookup.OwnApp(tx.Snapshot, name)
		if err != nil {
			return 0, err
		}
		op := &model.Operation{Kind: operations.Scale, App: name, EndIndex: instances}
		if err := members.CheckCount(tx.Snapshot, name, tx.Revision(name, app.Revision).Spec, instances); err != nil {
			return 0, err
		}
		if app.Gate.GetFailed() && instances > 0 {
			return 0, rollout.CheckReleased(tx.Snapshot, app)
		}
		if instances != app.Instances {
			apps.Rescale(tx, c.Operations, op, app.Instances, instances)
		}
		if instances != app.Instances || instances != app.AppliedInstances() {
			app = proto.CloneOf(app)
			app.Instances = instances
			if app.Gate != nil {
				app.Gate.Instances = nil // This count replaces the one that was applied with the pending release.
			}
			op.Routed = apps.PutRouted(tx, app)
			err = routes.Check(tx.Snapshot, app)
		}
		return operations.BeginOrJoin(tx, op), err
	})
}
