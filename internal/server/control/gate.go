package control

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// maxReleases bounds those of one apply, since each of its apps waits for each of them.
const maxReleases = 100

// TaskWorld is a snapshot as the rules for releases and jobs see it.
func TaskWorld(s *state.Snapshot) tasks.World {
	return tasks.World{
		App: s.App, Revision: s.Revision, Task: s.Task, Of: s.JobTasks,
		Host: func(task *model.Task) *model.Cell {
			if s.Run(task.GetCell(), task.GetRun()) == nil {
				return nil
			}
			return s.Cell(task.Cell)
		},
		Serves: func(app string) bool {
			for slot := range s.Slots(app) {
				if slot.KnownReady(s.Cell) {
					return true
				}
			}
			return false
		},
	}
}

// mayGate reports whether any of some manifests could have to wait for a release, or on a first deploy for another app.
func mayGate(s *state.Snapshot, manifests []*model.Manifest) bool {
	return slices.ContainsFunc(manifests, func(m *model.Manifest) bool {
		app := s.App(m.Name)
		return m.Spec.Release != nil || app.GetGate() != nil ||
			(app == nil || app.Deleted) && len(m.Spec.References()) > 0
	})
}

// closeGate puts the new revision of an app, which the caller has yet to store, behind a gate, and stores its
// release. Old is the gate that it had. Whom it waits for is left to arrangeGates.
func (c *Controller) closeGate(tx *state.Tx, app *model.App, meanwhile int32, old *model.Gate) {
	revision := proto.CloneOf(tx.Revision(app.Name, app.Revision))
	revision.Gated = true
	tx.Put(revision)
	app.Gate = &model.Gate{Meanwhile: meanwhile, Awaits: old.GetAwaits()}
	if spec := revision.Spec; spec.Release != nil {
		// It is stored now, so that if commits are lost, the cells are asked whether they have run it.
		app.Gate.Task = c.options.NewID()
		tx.Put(tasks.New(&model.Task{
			Id: app.Gate.Task, App: app.Name, Revision: app.Revision, Release: true,
			Spec: tasks.Within(spec, &model.Spec{Command: spec.Release}), Timeout: spec.ReleaseTimeout,
		}, tx.Now))
	}
}

// dropGate takes the gate off an app that the caller has yet to store. A release that has started runs on, since
// half a migration is worse than a whole one.
func dropGate(tx *state.Tx, app *model.App, why string) {
	if task := tx.Task(app.Gate.GetTask()); task.GetState() == tasks.Pending {
		failTask(tx, task, "it was called off: "+why)
	}
	app.Gate = nil
}

// arrangeGates has the apps of an apply wait for each other's releases.
func (c *Controller) arrangeGates(tx *state.Tx, changes []Change) error {
	var names []string
	releases := map[string]int32{}
	for _, change := range changes {
		app := tx.App(change.After.Name)
		names = append(names, app.Name)
		if app.Gate.GetTask() != "" {
			releases[app.Name] = app.Revision
		}
	}
	if len(releases) > maxReleases {
		return refusal.Invalid("%d of these apps have a release to run; apply at most %d such apps together",
			len(releases), maxReleases)
	}
	for _, app := range slices.Collect(tx.Apps()) {
		if followed := tasks.Follow(app, releases); followed != app {
			tx.Put(followed)
		}
	}
	gates := tasks.Arrange(TaskWorld(tx.Snapshot), names)
	for i, name := range names {
		if gates[name] == nil {
			continue
		}
		app := proto.CloneOf(tx.App(name))
		app.Gate = gates[name]
		tx.Put(app)
		switch releases := tasks.Releases(app); {
		case len(releases) == 0 && len(app.Gate.Dependencies) == 0:
			c.openGate(tx, app)
		case !changes[i].created:
		case len(releases) == 0:
			message := "until it can reach " + strings.Join(app.Gate.Dependencies, ", ")
			tx.Emit(&model.Event{Type: "revision.held", App: name, Revision: app.Revision, Message: message})
		default:
			changes[i].Releases = releases
			tx.Emit(&model.Event{
				Type:     "revision.held",
				App:      name,
				Revision: app.Revision,
				Message:  "until the release of " + strings.Join(releases, ", "),
			})
		}
	}
	return nil
}

// tendGate takes the step that is due for an app that waits for releases.
func (c *Controller) tendGate(tx *state.Tx, app *model.App) {
	verdict := tasks.Judge(TaskWorld(tx.Snapshot), app)
	switch {
	case verdict.Failure != nil:
		failGate(tx, app, verdict.Failure)
	case verdict.Open():
		tx.Emit(&model.Event{Type: "revision.released", App: app.Name, Revision: app.Revision})
		c.openGate(tx, app)
	default:
		if task := tx.Task(verdict.Gate.Task); task.GetState() == tasks.Pending {
			tx.Put(tasks.WithHeld(task, verdict.Held))
		}
		app = proto.CloneOf(app)
		app.Gate = verdict.Gate
		tx.Put(app)
		c.agenda.await(app.Name, maps.Keys(app.Gate.Needs))
		c.agenda.await(app.Name, maps.Keys(app.Gate.Awaits))
		c.agenda.await(app.Name, slices.Values(app.Gate.Dependencies))
	}
}

func (c *Controller) openGate(tx *state.Tx, app *model.App) {
	revision := proto.CloneOf(tx.Revision(app.Name, app.Revision))
	revision.Gated, revision.Previous = false, app.GoodRevision // Another may have proven itself meanwhile.
	tx.Put(revision)
	if app.AppliedInstances() != app.Instances {
		// The deploy waits for every slot.
		c.rescale(tx, &model.Operation{App: app.Name}, app.Instances, app.AppliedInstances())
	}
	app = proto.CloneOf(app)
	app.Instances, app.Gate = app.AppliedInstances(), nil
	putRouted(tx, app)
}

func failGate(tx *state.Tx, app *model.App, failure *model.Crash) {
	back, meanwhile := tasks.Fallback(app, revisionServes(tx.Snapshot, app.Name, app.GoodRevision)), app.Admitted()
	app = proto.CloneOf(app)
	dropGate(tx, app, failure.Reason)
	message, kinds := failure.Reason, []model.OperationKind{operations.Deploy}
	switch back {
	case 0:
		app.Gate = &model.Gate{Failed: true}
		message, kinds = message+"; no instance was started", append(kinds, operations.Scale)
	case meanwhile:
		app.Revision, message = back, fmt.Sprintf("%s; %s keeps revision %d", message, app.Name, back)
	default:
		app.Revision, message = back, fmt.Sprintf("%s; %s goes back to revision %d", message, app.Name, back)
	}
	if failure.Cell != "" {
		message += fmt.Sprintf("; `belay task logs %s` has its output", failure.Task)
	}
	putRouted(tx, app)
	failure.Time = timestamppb.New(tx.Now)
	recordFailure(tx, app.Name, failure, message, kinds...)
}

func revisionServes(s *state.Snapshot, app string, number int32) bool {
	for slot := range s.Slots(app) {
		for instance := range slot.Serving() {
			if instance.Revision == number {
				return true
			}
		}
	}
	return false
}

// checkAdmitted refuses a command that needs a revision which instances may have.
func checkAdmitted(s *state.Snapshot, app *model.App) error {
	if app.Admitted() != 0 {
		return nil
	}
	return refusal.Conflict("%s has no instances yet: %s",
		app.Name, strings.Join(tasks.Waiting(TaskWorld(s), app), "; "))
}

// awaitedTasks says what an app's gate waits for, or once it is deleted, which of its tasks have yet to exit.
func awaitedTasks(s *state.Snapshot, app *model.App) (sentences []string) {
	if app.Gate == nil && !app.Deleted {
		return nil
	}
	w := TaskWorld(s)
	if !app.Deleted {
		return tasks.Waiting(w, app)
	}
	for task := range s.ManagedTasks(app.Name) {
		if w.Live(task) {
			sentences = append(sentences, w.Standing(task))
		}
	}
	return sentences
}

// NewestRelease returns an app's last release, or nil. Tasks outlast a delete, so those that are older than their
// revision were an earlier app's of that name.
func NewestRelease(s *state.Snapshot, app string) (newest *model.Task) {
	for task := range s.JobTasks(app, "") {
		revision := s.Revision(app, task.Revision)
		if revision != nil && !task.CreatedAt.AsTime().Before(revision.CreatedAt.AsTime()) {
			newest = task
		}
	}
	return newest
}

// standby lists the revisions that an app may yet start a process of, although it may want another: the one that
// instances have while its gate is shut, and that of its jobs. Either may be zero.
func standby(s *state.Snapshot, app *model.App) []int32 {
	return []int32{app.GetGate().GetMeanwhile(), s.Timetable(app.GetName()).GetRevision()}
}
