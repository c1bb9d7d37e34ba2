package control

import (
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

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
		tx.Put(tasks.NewRun(tx.Snapshot, table, job, c.NewID(), tx.Now))
	}
	c.holdRuns(tx, app.Name)
	return plan.Wake
}

// holdRuns records what each of an app's pending job runs waits for.
func (c *Controller) holdRuns(tx *state.Tx, app string) {
	for _, task := range tasks.PendingRuns(tx.Snapshot, app) {
		reported := c.Machines.AllReported(tx)
		tx.Put(tasks.Hold(tx.Snapshot, task, reported))
		c.queue.await(app, tasks.Needs(task))
		if !reported {
			c.queue.awaitingReports[app] = true
		}
	}
}
