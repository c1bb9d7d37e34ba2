package views

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// Jobs lists the jobs that run, and those that will once the app's revision serves.
func Jobs(s *state.Snapshot, app *model.App) []*apiv1.Job {
	if app.Deleted {
		return nil
	}
	views := map[string]*apiv1.Job{}
	for name, job := range s.Revision(app.Name, app.Revision).GetSpec().GetJobs() {
		views[name] = &apiv1.Job{
			Name:     name,
			Schedule: job.Schedule,
			Waiting:  fmt.Sprintf("it begins once revision %d serves", app.Revision),
		}
	}
	for name, timing := range s.Timetable(app.Name).GetJobs() {
		view := &apiv1.Job{Name: name, Schedule: timing.Schedule, NextRun: timing.Next, Last: Task(timing.Last)}
		for run := range s.JobTasks(app.Name, name) {
			if !tasks.Ended(run) {
				view.Current = Task(run)
			}
			if tasks.Live(s, run) {
				view.Waiting = tasks.Describe(s, run)
			}
		}
		views[name] = view
	}
	return slices.SortedFunc(maps.Values(views), func(a, b *apiv1.Job) int { return strings.Compare(a.Name, b.Name) })
}

// Task shows a task, which may be nil.
func Task(t *model.Task) *apiv1.Task {
	if t == nil {
		return nil
	}
	view := &apiv1.Task{
		Id:          t.Id,
		State:       apiv1.TaskState(t.State),
		App:         t.App,
		Revision:    t.Revision,
		Command:     t.Spec.GetCommand(),
		Domain:      t.Domain,
		Cell:        t.Cell,
		CreatedAt:   t.CreatedAt,
		CompletedAt: t.CompletedAt,
		Failed:      t.Failed,
		Reason:      t.Reason,
		ExitCode:    t.ExitCode,
		Release:     t.Release,
		Job:         t.Job,
		Output:      t.Output,
		Waiting:     t.Held,
		Killed:      t.Killed,
	}
	if t.Problem != "" && t.Held == "" {
		view.Waiting = "fits nowhere: " + t.Problem
	}
	return view
}
