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
	// After each refresh the digest rests this many times as long as that took, which bounds its share of a core.
	digestRest = 20
	// A refresh that took long because the machine stood still must not leave the pages stale for minutes.
	longestRest = 10 * time.Second
	// What an app waits for can change with no commit, when a router confirms. So a summary ages: soon if its
	// app waits for something, and otherwise slowly.
	waitingAge = 500 * time.Millisecond
	settledAge = 30 * time.Second
)

// digest has a summary of each app. A refresh looks only at the slots of apps that have changed.
type digest struct {
	at *state.Snapshot
	// apps is in the order of their names. Neither list changes once it is made.
	apps  []appDigest
	tasks []*apiv1.Wait
	rests time.Time
}

type appDigest struct {
	*apiv1.AppSummary
	crash *model.Crash
	stale time.Time
}

// current returns the digest, refreshed unless it is resting.
func (o *Service) current() digest {
	d, release := o.digest.take()
	defer release()
	if now := time.Now(); !now.Before(d.rests) {
		o.refresh(d, now)
		d.rests = time.Now().Add(min(digestRest*time.Since(now), longestRest))
	}
	return *d
}

func (o *Service) refresh(d *digest, now time.Time) {
	update := o.writer.Since(d.at)
	s, known := update.Snapshot, d.apps
	changed, tasksChanged := o.changedApps(update)
	if update.Resync {
		known = nil
	}
	apps := make([]appDigest, 0, s.Count(state.KindApp))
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
	if tasksChanged || update.Resync {
		d.tasks = waitingTasks(s)
	}
}

// changedApps names the apps whose summaries an update may have changed, and says whether it changed a task.
func (o *Service) changedApps(update state.Update) (apps map[string]bool, tasks bool) {
	apps = map[string]bool{}
	for change := range update.Changes() {
		if app, _, ok := o.control.SlotOf(change); ok {
			apps[app] = true
			continue
		}
		switch record := cmp.Or(change.After, change.Before).(type) {
		case *model.App:
			apps[record.Name] = true
		case *model.Cell:
			for slot := range update.Snapshot.SlotsOn(record.Name) {
				apps[slot.App] = true
			}
			for volume := range update.Snapshot.VolumesOn(record.Name) {
				apps[volume.App] = true
			}
		case interface{ GetApp() string }:
			apps[record.GetApp()] = true
		}
		tasks = tasks || change.Kind == state.KindTask
	}
	return apps, tasks
}

func (o *Service) summarise(s *state.Snapshot, app *model.App, now time.Time) appDigest {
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
	d := appDigest{
		AppSummary: &apiv1.AppSummary{App: views.App(o.control, s, app), Waiting: waiting},
		stale:      now.Add(settledAge),
	}
	if len(waiting) > 0 {
		d.stale = now.Add(waitingAge)
	}
	for slot := range s.Slots(app.Name) {
		if slot.LastCrash != nil && slot.LastCrash.Time.AsTime().After(d.crash.GetTime().AsTime()) {
			d.crash = slot.LastCrash
		}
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
