package tasks

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/phrase"
	"github.com/belay-run/belay/internal/core/refusal"
)

// keptRuns is how many of a job's ended runs are kept as tasks.
const keptRuns = 10

// JobPlan is what should change for an app's jobs.
type JobPlan struct {
	// Timetable is nil if the app has no job that may run.
	Timetable *model.Timetable
	// Update has the pending runs that change because jobs have moved to another revision.
	Update []*model.Task
	// Drop has the runs that are no longer kept.
	Drop []*model.Task
	// Start names the jobs that get a run, from NewRun.
	Start []string
	// Wake is when the next job is due, or zero. A job that waits for its last run has no time.
	Wake time.Time
}

// PlanJobs takes every step that is due for an app's jobs. A job that is overdue gets one run, however many of its
// times have passed, and only once the process of the run before has gone.
func PlanJobs(s State, app *model.App, stored *model.Timetable, now time.Time) (plan JobPlan) {
	revision := jobRevision(s, app, stored)
	jobs := s.Revision(app.Name, revision).GetSpec().GetJobs()
	if len(jobs) > 0 {
		plan.Timetable = &model.Timetable{App: app.Name, Revision: revision, Jobs: map[string]*model.Timing{}}
	}
	live := func(run *model.Task) bool { return Live(s, run) }
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		was, schedule := stored.GetJobs()[name], jobs[name].Schedule
		timing := &model.Timing{Schedule: schedule, Next: was.GetNext(), Last: was.GetLast()}
		if schedule != was.GetSchedule() {
			timing.Next = nextRun(schedule, now)
		}
		correctTiming(timing, now)

		runs := slices.Collect(s.JobTasks(app.Name, name))
		due := timing.Next != nil && !now.Before(timing.Next.AsTime())
		if due && !slices.ContainsFunc(runs, live) {
			plan.Start = append(plan.Start, name)
			//mutant:make-up-missed-runs
			timing.Next = nextRun(schedule, now)
		}
		if next := timing.Next.AsTime(); next.After(now) {
			plan.Wake = model.Earlier(plan.Wake, next)
		}
		plan.Drop = append(plan.Drop, oldRuns(slices.DeleteFunc(runs, live), now)...)
		plan.Timetable.Jobs[name] = timing
	}
	if plan.Timetable.GetRevision() != stored.GetRevision() {
		plan.Update = updatePendingRuns(s, app.Name, plan.Timetable, now)
	}
	return plan
}

// oldRuns returns those of a job's ended runs that are no longer kept.
func oldRuns(ended []*model.Task, now time.Time) []*model.Task {
	// Runs that were dated by a clock which was ahead are listed last, but are older than the others.
	if ahead := slices.IndexFunc(ended, func(run *model.Task) bool { return createdAfter(run, now) }); ahead > 0 {
		ended = slices.Concat(ended[ahead:], ended[:ahead])
	}
	return ended[:max(0, len(ended)-keptRuns)]
}

// PendingRuns lists the runs of an app's jobs that have yet to find a cell.
func PendingRuns(s State, app string) []*model.Task {
	return slices.DeleteFunc(slices.Collect(s.ManagedTasks(app)), func(task *model.Task) bool {
		return task.Release || task.State != Pending
	})
}

// updatePendingRuns gives an app's pending runs the revision of its new timetable, which may be nil.
func updatePendingRuns(s State, app string, table *model.Timetable, now time.Time) []*model.Task {
	runs := PendingRuns(s, app)
	for i, run := range runs {
		if table.GetJobs()[run.Job] == nil {
			runs[i] = end(run, failed("the app no longer has this job"), now)
		} else {
			runs[i] = NewRun(s, table, run.Job, run.Id, run.CreatedAt.AsTime())
		}
	}
	return runs
}

// NewRun returns a pending run of one of a timetable's jobs.
func NewRun(s State, table *model.Timetable, name, id string, now time.Time) *model.Task {
	spec := s.Revision(table.App, table.Revision).Spec
	job := spec.Jobs[name]
	return New(&model.Task{
		Id:       id,
		App:      table.App,
		Revision: table.Revision,
		Job:      name,
		Spec:     SpecInApp(spec, &model.Spec{Command: job.Command}),
		Timeout:  job.Timeout,
	}, now)
}

// RunNow returns a run of a job that a user has asked for, or refuses.
func RunNow(s State, app *model.App, job, id string, now time.Time) (*model.Task, error) {
	table := s.Timetable(app.Name)
	if table.GetJobs()[job] == nil {
		jobs := s.Revision(app.Name, app.Revision).Spec.Jobs
		if jobs[job] != nil {
			return nil, refusal.Conflict("the job %s cannot run until revision %d of %s serves",
				job, app.Revision, app.Name)
		}
		advice := refusal.Suggest(job, slices.Sorted(maps.Keys(jobs)),
			"`belay status "+app.Name+"` lists those that it has")
		return nil, refusal.NotFound("%s has no job named %s; %s", app.Name, model.Quote(job), advice)
	}
	for run := range s.JobTasks(app.Name, job) {
		if Live(s, run) {
			return nil, refusal.Conflict("a job never runs twice at once, and %s", Describe(s, run))
		}
	}
	return NewRun(s, table, job, id, now), nil
}

// jobRevision is the revision that jobs run with, or zero. They move on to another once it has proven itself.
// If the app has no instances or no good revision, they move on as soon as it can serve.
func jobRevision(s State, app *model.App, stored *model.Timetable) int32 {
	switch effective := app.EffectiveRevision(); {
	case app.Deleted:
		return 0
	case effective == app.GoodRevision, app.Instances == 0, app.GoodRevision == 0 && Serves(s, app.Name):
		return effective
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

// Needs lists the other apps that a job's run refers to.
func Needs(task *model.Task) (names []string) {
	for _, r := range task.Spec.References() {
		if r.App != task.App {
			names = append(names, r.App)
		}
	}
	return slices.Compact(names)
}

// Hold returns a job's pending run with the reason why it may not be placed yet, if there is one. A run is never
// repeated, so it is not wasted on a cell that may have died during an outage, or while its database is starting.
func Hold(s State, task *model.Task, cellsReported bool) *model.Task {
	if !cellsReported {
		return WithHeld(task, "waits until the server has heard from the cells")
	}
	absent := slices.DeleteFunc(Needs(task), func(name string) bool {
		return s.App(name).GetInstances() == 0 || Serves(s, name)
	})
	return WithHeld(task, phrase.WaitsFor(absent))
}

// WithHeld returns a pending task with the reason why it may not be placed. The empty reason lets it go.
func WithHeld(task *model.Task, reason string) *model.Task {
	if task.Held != reason {
		task = proto.CloneOf(task)
		task.Held = reason
	}
	return task
}

// Record returns a timetable with an ended run as its job's last, unless it has a later one.
func Record(stored *model.Timetable, task *model.Task) *model.Timetable {
	timing := stored.GetJobs()[task.Job]
	if timing == nil || !Ended(task) || task.CreatedAt.AsTime().Before(timing.Last.GetCreatedAt().AsTime()) {
		return stored
	}
	last := proto.CloneOf(task)
	last.Spec = &model.Spec{Command: last.Spec.Command}
	table := proto.CloneOf(stored)
	table.Jobs[task.Job].Last = last
	return table
}
