package commands

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/admission"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/endpoints"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/secrets"
	"github.com/belay-run/belay/internal/server/state"
)

// RunTask stores a task, unless it has been stored already. With an app, the task has the settings of
// that app's revision, and what its own spec sets comes on top.
func (c Service) RunTask(ctx context.Context, id, appName string, own *model.Spec) error {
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
			task, err = admission.TaskInApp(tx.Snapshot, app, id, own)
			if err != nil {
				return err
			}
		}
		const who = "the task"
		err := cmp.Or(secrets.Check(tx.Snapshot, who, task.Spec), endpoints.Create(tx, who, task.Spec, c.NewID))
		if err != nil {
			return err
		}
		tx.Put(tasks.New(task, tx.Now))
		return nil
	})
}

// CancelTask fails a task that has not ended, which stops its process.
func (c Service) CancelTask(ctx context.Context, id string) error {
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

// RunJob stores a run of a job now, unless it has been stored already. The job's schedule stays as it is.
func (c Service) RunJob(ctx context.Context, id, appName, job string) error {
	if err := model.ValidateAppName(id); err != nil {
		return refusal.IfInvalid(err)
	}
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		if known := tx.Task(id); known != nil {
			if known.App != appName || known.Job != job {
				return refusal.Conflict("another task has the ID %s", id)
			}
			return nil
		}
		app, err := lookup.LiveApp(tx.Snapshot, appName)
		if err != nil {
			return err
		}
		run, err := tasks.RunNow(tx.Snapshot, app, job, id, tx.Now)
		if err == nil {
			tx.Put(run)
		}
		return err
	})
}
