package control

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// RunTask stores a task, unless it has been stored already. With an app, the task has the surroundings of
// that app's revision, and what its own spec sets comes on top.
func (c *Controller) RunTask(ctx context.Context, id, appName string, own *model.Spec) error {
	if err := model.ValidateManifest(&model.Manifest{Name: id, Spec: own}); err != nil {
		return refusal.IfInvalid(err)
	}
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		if known := tx.Task(id); known != nil {
			if known.App != appName || known.Managed() || !proto.Equal(known.Spec.GetCommand(), own.Command) {
				return refusal.Conflict("another task has the ID %s", id)
			}
			return nil
		}
		task := &model.Task{Id: id, Spec: model.WithDefaults(own)}
		if appName != "" {
			app, err := lookup.LiveApp(tx.Snapshot, appName)
			if err != nil {
				return err
			}
			if app.Guest {
				return refusal.Conflict("%s was desired through the BBS API, and its user and files come from its "+
					"actions; use `belay exec`, or desire a task there", app.Name)
			}
			revision := rollout.Goal(app)
			spec := tx.Revision(app.Name, revision).Spec
			if spec.Stateful.GetOrigin() != "" {
				return refusal.Conflict("%[1]s is a %[2]s, whose tools need a member's volume and ports; "+
					"use `belay exec %[1]s/0`", app.Name, spec.Kind())
			}
			task.App, task.Revision, task.Spec = app.Name, revision, tasks.SpecInApp(spec, own)
			if err := model.ValidateTaskInApp(task.Spec, app.Name); err != nil {
				return refusal.IfInvalid(err)
			}
		}
		if err := cmp.Or(checkSecrets(tx.Snapshot, "the task", task.Spec),
			c.refer(tx, "the task", task.Spec)); err != nil {
			return err
		}
		tx.Put(tasks.New(task, tx.Now))
		return nil
	})
}

// CancelTask fails a task that has not ended, which releases its process.
func (c *Controller) CancelTask(ctx context.Context, id string) error {
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		task, err := lookup.Task(tx.Snapshot, id)
		if err != nil {
			return err
		}
		task, err = tasks.Cancel(task, tx.Now)
		if _, ended := errors.AsType[*tasks.StateError](err); ended {
			return refusal.Conflict("the task %s has already ended", id)
		}
		if err == nil {
			tx.Put(task)
		}
		return err
	})
}
