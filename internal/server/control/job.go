package control

import (
	"context"
	"maps"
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
		table, wanted := tx.Timetable(app.Name), tx.Revision(app.Name, app.Revision).Spec.Jobs
		switch {
		case table.GetJobs()[job] != nil:
		case wanted[job] != nil:
			return refusal.Conflict("the job %s cannot run until revision %d of %s serves", job, app.Revision, app.Name)
		default:
			advice := refusal.Suggest(job, slices.Sorted(maps.Keys(wanted)),
				"`belay status "+app.Name+"` lists those that it has")
			return refusal.NotFound("%s has no job named %s; %s", app.Name, model.Quote(job), advice)
		}
		w := TaskWorld(tx.Snapshot)
		for run := range tx.JobTasks(app.Name, job) {
			if w.Live(run) {
				return refusal.Conflict("a job never runs twice at once, and %s", w.Standing(run))
			}
		}
		tx.Put(tasks.New(jobTask(tx.Snapshot, table, job, id), tx.Now))
		return nil
	})
}

func jobTask(s *state.Snapshot, table *model.Timetable, name, id string) *model.Task {
	spec := s.Revision(table.App, table.Revision).Spec
	job := spec.Jobs[name]
	return &model.Task{
		Id:       id,
		App:      table.App,
		Revision: table.Revision,
		Job:      name,
		Spec:     tasks.Within(spec, &model.Spec{Command: job.Command}),
		Timeout:  job.Timeout,
	}
}

// tendJobs starts those of an app's jobs that are due, and returns when the next one is.
func (c *Controller) tendJobs(tx *state.Tx, app *model.App) time.Time {
	stored := tx.Timetable(app.Name)
	if stored == nil && len(tx.Revision(app.Name, app.Admitted()).GetSpec().GetJobs()) == 0 {
		return time.Time{}
	}
	plan := tasks.PlanJobs(TaskWorld(tx.Snapshot), app, stored, tx.Now)
	table := plan.Timetable
	if table != nil {
		tx.Put(table)
	} else if stored != nil {
		tx.Delete(stored)
	}
	if table.GetRevision() != stored.GetRevision() {
		renewRuns(tx, app.Name, table)
	}
	for _, task := range plan.Drop {
		tx.Delete(task)
	}
	for _, job := range plan.Start {
		tx.Put(tasks.New(jobTask(tx.Snapshot, table, job, c.options.NewID()), tx.Now))
	}
	c.holdRuns(tx, app.Name)
	return plan.Wake
}

func (c *Controller) holdRuns(tx *state.Tx, app string) {
	for _, task := range slices.Collect(tx.ManagedTasks(app)) {
		if task.Release || task.State != tasks.Pending {
			continue
		}
		heard := c.Machines.AllReported(tx)
		tx.Put(tasks.Hold(TaskWorld(tx.Snapshot), task, heard))
		c.agenda.await(app, slices.Values(tasks.Needs(task)))
		if !heard {
			c.agenda.unheard[app] = true
		}
	}
}

// renewRuns gives the runs that have yet to find a cell the revision that jobs now have.
func renewRuns(tx *state.Tx, app string, table *model.Timetable) {
	for _, task := range slices.Collect(tx.ManagedTasks(app)) {
		switch {
		case task.Release || task.State != tasks.Pending:
		case table.GetJobs()[task.Job] == nil:
			failTask(tx, task, "the app no longer has this job")
		default:
			tx.Put(tasks.New(jobTask(tx.Snapshot, table, task.Job, task.Id), task.CreatedAt.AsTime()))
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
