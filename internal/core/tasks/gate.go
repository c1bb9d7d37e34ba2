package tasks

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// Verdict is how an app's gate stands.
type Verdict struct {
	// Gate is without what it no longer waits for.
	Gate *model.Gate
	// Held says why the app's pending release may not start.
	Held string
	// Failure says why the gate will never open. It lacks its time.
	Failure *model.Crash
}

// Open reports whether the app's instances may have its revision now.
func (v Verdict) Open() bool {
	//mutant:await-only-own-release
	othersDone := len(v.Gate.Awaits) == 0
	return v.Failure == nil && v.Gate.Task == "" && othersDone && len(v.Gate.Dependencies) == 0
}

// Judge looks at the gate of an app that waits for releases, or for other apps.
func Judge(w World, app *model.App) Verdict {
	v := Verdict{Gate: proto.CloneOf(app.Gate)}
	fail := func(format string, args ...any) Verdict {
		v.Failure = &model.Crash{Revision: app.Revision, Reason: fmt.Sprintf(format, args...)}
		return v
	}

	task := w.Task(v.Gate.Task)
	// One that was stopped is waited for, since its last lines come with its exit.
	if host := w.Host(task); task.GetFailed() && (host == nil || host.Lost) {
		v = fail("the release failed: %s", task.Reason)
		v.Failure.Task, v.Failure.Cell, v.Failure.ExitCode, v.Failure.Output = task.Id, task.Cell,
			task.ExitCode, task.Output
		return v
	}
	var calledOff string
	for _, name := range slices.Sorted(maps.Keys(v.Gate.Awaits)) {
		switch other, number := w.App(name), v.Gate.Awaits[name]; {
		case w.Revision(name, number).GetFailure().GetTask() != "":
			return fail("the release of %s failed", name)
		case other.GetRevision() != number || other.Deleted || other.Gate.GetFailed():
			calledOff = name // That may be for another's failure, which is then the better reason.
		case other.Gate.GetTask() == "":
			delete(v.Gate.Awaits, name)
		}
	}
	if calledOff != "" {
		return fail("the release of %s was called off", calledOff)
	}
	if Ended(task) && !task.Failed {
		v.Gate.Task = ""
	}
	if task.GetState() != Pending {
		var never string
		v.Gate.Needs = nil
		v.Gate.Dependencies, never = w.absent(v.Gate.Dependencies)
		if never != "" {
			return fail("it refers to %s", never)
		}
		return v
	}

	var absent []string
	for _, name := range slices.Sorted(maps.Keys(v.Gate.Needs)) {
		there, never := w.available(name, v.Gate.Needs[name])
		if never != "" {
			return fail("the release cannot run: it refers to %s, %s", name, never)
		}
		if !there {
			absent = append(absent, name)
		}
	}
	v.Held = w.held(app, task, absent)
	return v
}

// absent returns those of some apps that do not serve yet, or says why one of them will not.
func (w World) absent(names []string) (absent []string, never string) {
	for _, name := range names {
		switch there, why := w.available(name, 0); {
		case why != "":
			return nil, name + ", " + why
		case !there:
			absent = append(absent, name)
		}
	}
	return absent, ""
}

// available reports whether a release may count on an app now, or says why it never can. A number that is
// not zero is that of a revision which was applied with the release.
func (w World) available(name string, number int32) (there bool, never string) {
	app := w.App(name)
	if app == nil || app.Deleted {
		return false, "which has been deleted"
	}
	if number == 0 && (app.Instances == 0 || w.Serves(name)) {
		return true, ""
	}
	for _, n := range []int32{number, app.Revision} {
		if failure := w.Revision(name, n).GetFailure(); failure != nil && n >= app.Revision {
			return false, fmt.Sprintf("whose revision %d has failed: %s", n, failure.Reason)
		}
	}
	return app.Gate == nil && (app.Instances == 0 || app.Revision == app.GoodRevision && w.Serves(name)), ""
}

func (w World) held(app *model.App, task *model.Task, absent []string) string {
	for earlier := range w.Of(app.Name, "") {
		if earlier.Id == task.Id || !w.Live(earlier) {
			continue
		}
		if Ended(earlier) {
			return "waits while " + w.Standing(earlier)
		}
		return fmt.Sprintf("waits while %s; `belay task cancel %s` stops that", w.Standing(earlier), earlier.Id)
	}
	if app.Paused {
		return fmt.Sprintf("is paused; `belay resume %s` goes on", app.Name)
	}
	return awaitsApps(absent)
}

func awaitsApps(absent []string) string {
	if len(absent) == 0 {
		return ""
	}
	return "waits for " + some(absent) + " to be ready"
}

// WithHeld returns a pending task with the reason why it may not be placed, or with none.
func WithHeld(task *model.Task, reason string) *model.Task {
	if task.Held != reason {
		task = proto.CloneOf(task)
		task.Held = reason
	}
	return task
}

// Waiting says what keeps an app's revision from its instances, a sentence for each reason.
func Waiting(w World, app *model.App) (sentences []string) {
	gate := app.Gate
	if gate.GetFailed() {
		return []string{
			fmt.Sprintf("revision %d cannot start: %s; `belay apply` tries again",
				app.Revision, w.Revision(app.Name, app.Revision).Failure.Reason),
		}
	}
	if task := w.Task(gate.GetTask()); task != nil {
		sentences = append(sentences, w.Standing(task))
	}
	if awaits := gate.GetAwaits(); len(awaits) > 0 {
		sentences = append(sentences, fmt.Sprintf("revision %d starts after the release of %s",
			app.Revision, some(slices.Sorted(maps.Keys(awaits)))))
	}
	if names := gate.GetDependencies(); len(names) > 0 && gate.Task == "" {
		sentences = append(sentences, fmt.Sprintf("revision %d %s", app.Revision, awaitsApps(names)))
	}
	return sentences
}

// Releases names the apps whose releases an app's revision waits for, which may include itself.
func Releases(app *model.App) []string {
	names := slices.Collect(maps.Keys(app.Gate.GetAwaits()))
	if app.Gate.GetTask() != "" {
		names = append(names, app.Name)
	}
	slices.Sort(names)
	return names
}

// Fallback is the revision that an app returns to when its gate fails, or zero. That is the last released one, unless
// the good one still serves. One that does not may be many releases behind, since an app without instances proves
// nothing. Members do not go back unasked, since their data may no longer suit an older one.
func Fallback(app *model.App, goodServes bool) int32 {
	if app.Stateful || !goodServes {
		return app.Gate.Meanwhile
	}
	return app.GoodRevision
}

func some(names []string) string {
	const shown = 4
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
