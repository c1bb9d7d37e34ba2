package overview

import (
	"cmp"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	// The pause after a refresh is this many times as long as the refresh took, which bounds its share of a core.
	refreshPauseFactor = 20
	// A refresh that took long because the machine stood still must not leave the pages stale for minutes.
	maxRefreshPause = 10 * time.Second
	// What an app waits for can change with no commit, when a router confirms. So a summary ages: soon if its
	// app waits for something, and otherwise slowly.
	waitingAge = 500 * time.Millisecond
	settledAge = 30 * time.Second
)

// summaries has a summary of each app. A refresh looks only at the slots of apps that have changed.
type summaries struct {
	at *state.Snapshot
	// apps is in the order of their names. Neither list changes once it is made.
	apps        []appSummary
	tasks       []*apiv1.Wait
	nextRefresh time.Time
}

type appSummary struct {
	*apiv1.AppSummary
	crash *apiv1.Crash
	stale time.Time
}

// current returns the summaries, after a refresh if one is due.
func (o *Service) current() summaries {
	d, unlock := o.summaries.lock()
	defer unlock()
	if now := time.Now(); !now.Before(d.nextRefresh) {
		o.refresh(d, now)
		d.nextRefresh = time.Now().Add(min(refreshPauseFactor*time.Since(now), maxRefreshPause))
	}
	return *d
}

func (o *Service) refresh(d *summaries, now time.Time) {
	update := o.writer.Since(d.at)
	s, known := update.Snapshot, d.apps
	changed := views.ChangedApps(o.control, update)
	if update.Resync {
		known = nil
	}
	apps := make([]appSummary, 0, s.Count(state.KindApp))
	for app := range s.Apps() {
		for len(known) > 0 && known[0].App.Name < app.Name {
			known = known[1:]
		}
		if len(known) > 0 && known[0].App.Name == app.Name && !changed[app.Name] && now.Before(known[0].stale) {
			apps = append(apps, known[0])
		} else {
			apps = append(apps, o.summarise(s, app, now))
		}
	}
	d.at, d.apps = s, apps
	tasksChanged := update.Resync
	for change := range update.Changes() {
		tasksChanged = tasksChanged || change.Kind == state.KindTask
	}
	if tasksChanged {
		d.tasks = waitingTasks(s)
	}
}

func (o *Service) summarise(s *state.Snapshot, app *model.App, now time.Time) appSummary {
	waiting := slices.Clone(o.control.Waiting(s, app))
	for _, job := range views.Jobs(s, app) {
		if job.Waiting != "" && job.Current == nil {
			waiting = append(waiting, "job "+job.Name+": "+job.Waiting)
		}
	}
	for _, certificate := range views.Certificates(o.control, s, app) {
		if why := cmp.Or(certificate.Problem, certificate.Waiting); why != "" {
			waiting = append(waiting, "the certificate for "+certificate.Host+": "+why)
		}
	}
	d := appSummary{
		AppSummary: &apiv1.AppSummary{App: views.App(o.control, s, app), Waiting: waiting},
		crash:      views.LastCrash(s, app.Name),
		stale:      now.Add(settledAge),
	}
	if len(waiting) > 0 {
		d.stale = now.Add(waitingAge)
	}
	return d
}

func waitingTasks(s *state.Snapshot) (waits []*apiv1.Wait) {
	for task := range s.Tasks() {
		if task.State != model.TaskState_TASK_STATE_PENDING {
			continue
		}
		if why := views.Task(task).Waiting; why != "" {
			waits = append(waits, &apiv1.Wait{Task: task.Id, App: task.App, Waiting: []string{why}})
		}
	}
	return waits
}
