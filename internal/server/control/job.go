package control

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// RunJob stores a run of a job now, unless it has been stored already. The job's schedule stays as it is.
func (c *Controller) RunJob(ctx context.Context, id, appName, job string) error {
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

// reconcileJobs starts those of an app's jobs that are due, and returns when the next one is.
func (c *Controller) reconcileJobs(tx *state.Tx, app *model.App) time.Time {
	stored := tx.Timetable(app.Name)
	if stored == nil && len(tx.Revision(app.Name, app.EffectiveRevision()).GetSpec().GetJobs()) == 0 {
		return time.Time{}
	}
	plan := tasks.PlanJobs(tx.Snapshot, app, stored, tx.Now)
	table := plan.Timetable
	if table != nil {
		tx.Put(table)
	} else if stored != nil {
		tx.Delete(stored)
	}
	for _, task := range plan.Update {
		tx.Put(task)
	}
	for _, task := range plan.Drop {
		tx.Delete(task)
	}
	for _, job := range plan.Start {
		tx.Put(tasks.NewRun(tx.Snapshot, table, job, c.options.NewID(), tx.Now))
	}
	c.holdRuns(tx, app.Name)
	return plan.Wake
}

func (c *Controller) holdRuns(tx *state.Tx, app string) {
	for _, task := range tasks.PendingRuns(tx.Snapshot, app) {
		heard := c.Machines.AllReported(tx)
		tx.Put(tasks.Hold(tx.Snapshot, task, heard))
		c.agenda.await(app, slices.Values(tasks.Needs(task)))
		if !heard {
			c.agenda.unheard[app] = true
		}
	}
}

// stopManaged stops the releases and the jobs of an app that is being deleted.
func stopManaged(tx *state.Tx, app string) {
	for _, task := range slices.Collect(tx.ManagedTasks(app)) {
		failTask(tx, task, "its app was deleted")
	}
	tx.Delete(&model.Timetable{App: app})
}

// failTask leaves a task that has ended as it is.
func failTask(tx *state.Tx, task *model.Task, reason string) {
	if failed, err := tasks.Fail(task, reason, tx.Now); err == nil {
		tx.Put(failed)
	}
}
