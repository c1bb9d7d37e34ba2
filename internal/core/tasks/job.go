package tasks

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// keptRuns is how many of a job's ended runs are kept as tasks.
const keptRuns = 10

// JobPlan is what should change for an app's jobs.
type JobPlan struct {
	// Timetable is nil if the app has no job that may run.
	Timetable *model.Timetable
	// Start names the jobs that get a run.
	Start []string
	// Drop has the runs that are no longer kept.
	Drop []*model.Task
	// Wake is when the next job is due, or zero. One that waits for its last run has no time.
	Wake time.Time
}

// PlanJobs takes every step that is due for an app's jobs. A job that is overdue gets one run, however many of its
// times have passed, and only once the process of the one before has gone.
func PlanJobs(w World, app *model.App, stored *model.Timetable, now time.Time) JobPlan {
	revision := w.jobRevision(app, stored)
	jobs := w.Revision(app.Name, revision).GetSpec().GetJobs()
	if len(jobs) == 0 {
		return JobPlan{}
	}
	plan := JobPlan{Timetable: &model.Timetable{App: app.Name, Revision: revision, Jobs: map[string]*model.Timing{}}}
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		was, schedule := stored.GetJobs()[name], jobs[name].Schedule
		timing := &model.Timing{Schedule: schedule, Next: was.GetNext(), Last: was.GetLast()}
		if schedule != was.GetSchedule() {
			timing.Next = nextRun(schedule, now)
		}
		resume(timing, now)
		runs := slices.Collect(w.Of(app.Name, name))
		switch {
		case timing.Next == nil || now.Before(timing.Next.AsTime()):
		case !slices.ContainsFunc(runs, w.Live):
			plan.Start = append(plan.Start, name)
			//mutant:make-up-missed-runs
			timing.Next = nextRun(schedule, now)
		}
		if next := timing.Next.AsTime(); next.After(now) && (plan.Wake.IsZero() || next.Before(plan.Wake)) {
			plan.Wake = next
		}
		over := slices.DeleteFunc(runs, w.Live)
		// Those that a clock which was ahead has dated come last, but are older than any that follow.
		if ahead := slices.IndexFunc(over, func(run *model.Task) bool { return madeAhead(run, now) }); ahead > 0 {
			over = slices.Concat(over[ahead:], over[:ahead])
		}
		plan.Drop = append(plan.Drop, over[:max(0, len(over)-keptRuns)]...)
		plan.Timetable.Jobs[name] = timing
	}
	return plan
}

// jobRevision is the one that jobs run with, or zero. They move on to another once it has proven itself, or
// where nothing is to be proven or nothing has been, as soon as it can serve.
func (w World) jobRevision(app *model.App, stored *model.Timetable) int32 {
	switch admitted := app.Admitted(); {
	case app.Deleted:
		return 0
	case admitted == app.GoodRevision, app.Instances == 0, app.GoodRevision == 0 && w.Serves(app.Name):
		return admitted
	default:
		return stored.GetRevision()
	}
}

func nextRun(text string, now time.Time) *timestamppb.Timestamp {
	schedule, err := model.ParseSchedule(text)
	if err != nil {
		return nil // It was checked when it was applied.
	}
	if next := schedule.Next(now); !next.IsZero() {
		return timestamppb.New(next)
	}
	return nil
}

// Needs lists the apps that a job's run refers to, but for its own.
func Needs(task *model.Task) (names []string) {
	for _, r := range task.Spec.References() {
		if r.App != task.App {
			names = append(names, r.App)
		}
	}
	return slices.Compact(names)
}

// Hold returns a job's pending run with why it may not be placed yet, if there is a reason. A run is not repeated,
// so it is not spent on a cell that may have died during an outage, or while its database is still starting.
func Hold(w World, task *model.Task, cellsHeard bool) *model.Task {
	if !cellsHeard {
		return WithHeld(task, "waits until the server has heard from the cells")
	}
	absent := slices.DeleteFunc(Needs(task), func(name string) bool {
		return w.App(name).GetInstances() == 0 || w.Serves(name)
	})
	return WithHeld(task, awaitsApps(absent))
}

// Record returns a timetable with a run that has ended as its job's last, unless a later one is.
func Record(stored *model.Timetable, task *model.Task) *model.Timetable {
	timing := stored.GetJobs()[task.Job]
	if timing == nil || !Ended(task) || task.CreatedAt.AsTime().Before(timing.Last.GetCreatedAt().AsTime()) {
		return stored
	}
	table, last := proto.CloneOf(stored), proto.CloneOf(task)
	last.Spec = &model.Spec{Command: last.Spec.Command}
	table.Jobs[task.Job].Last = last
	return table
}
