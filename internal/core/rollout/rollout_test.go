package rollout_test

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
	"github.com/belay-run/belay/internal/core/tasks"
)

// deploying is an app of two instances on its way from the good revision 1 to revision 3, with some changes.
func deploying(changes ...func(*model.App)) *model.App {
	app := &model.App{Name: "web", Instances: 2, Revision: 3, GoodRevision: 1}
	for _, change := range changes {
		change(app)
	}
	return app
}

func paused(app *model.App)              { app.Paused = true }
func stateful(app *model.App)            { app.Stateful = true }
func proven(app *model.App)              { app.GoodRevision = app.Revision }
func neverGood(app *model.App)           { app.GoodRevision = 0 }
func scaledToZero(app *model.App)        { app.Instances = 0 }
func releasePending(app *model.App)      { app.Gate = &model.Gate{Meanwhile: 2} }
func firstReleasePending(app *model.App) { app.Gate = new(model.Gate) }
func firstReleaseFailed(app *model.App)  { app.Gate = &model.Gate{Failed: true} }

func TestEachSlotGetsTheRevisionThatThePoliciesAllow(t *testing.T) {
	gets := func(revision int32) rollout.Target { return rollout.Target{Wanted: true, Revision: revision} }
	keeps := func(revision int32) rollout.Target {
		return rollout.Target{Wanted: true, Revision: revision, Held: true}
	}
	unwanted := rollout.Target{Revision: 3}
	for _, test := range []struct {
		name       string
		app        *model.App
		index, has int32
		want       rollout.Target
	}{
		{"a deploy", deploying(), 0, 1, gets(3)},
		{"a slot beyond the count", deploying(), 2, 1, unwanted},
		{"a pause", deploying(paused), 0, 2, keeps(2)},
		{"a new slot during a pause", deploying(paused), 0, 0, keeps(1)},
		{"a new slot during a pause with no good revision", deploying(paused, neverGood), 0, 0, keeps(3)},
		{"a pause on the way back", deploying(paused, proven), 0, 4, gets(3)},
		{"a pause on a member's way back", deploying(paused, proven, stateful), 0, 4, keeps(4)},
		{"a pending release", deploying(releasePending), 0, 1, gets(2)},
		{"a pending release and a pause", deploying(releasePending, paused), 0, 1, keeps(1)},
		{"a pending first release", deploying(neverGood, firstReleasePending), 0, 0, unwanted},
		{"a failed first release", deploying(neverGood, firstReleaseFailed), 0, 0, unwanted},
	} {
		if got := rollout.For(test.app, test.index, test.has); got != test.want {
			t.Errorf("%s: got %+v, want %+v", test.name, got, test.want)
		}
	}
}

func TestOnlyAMemberIsReplacedAtItsOldRevision(t *testing.T) {
	if got := rollout.Replacement(deploying(), 0, 1); got != 3 {
		t.Errorf("an instance is replaced at revision %d", got)
	}
	if got := rollout.Replacement(deploying(stateful), 0, 1); got != 1 {
		t.Errorf("a member is replaced at revision %d", got)
	}
}

func TestOnlyARevisionThatInstancesHaveIsProven(t *testing.T) {
	for want, app := range map[int32]*model.App{
		3: deploying(),
		2: deploying(releasePending),
		1: deploying(scaledToZero),
	} {
		if got := rollout.Prove(app).GoodRevision; got != want || app.GoodRevision != 1 {
			t.Errorf("%v gets the good revision %d, want %d", app, got, want)
		}
	}
}

func TestACrashFailsOnlyAnUnprovenGoalAndTurnsTheAppBack(t *testing.T) {
	for _, test := range []struct {
		name              string
		app               *model.App
		crashed, outgoing int32
		want              string
	}{
		{"a deploy", deploying(), 3, 2, "failed true, goal 1, newest 1"},
		{"an old instance", deploying(), 1, 0, "failed false, goal 3, newest 3"},
		{"a good revision", deploying(proven), 3, 0, "failed false, goal 3, newest 3"},
		{"no good revision, but one that serves", deploying(neverGood), 3, 2, "failed true, goal 2, newest 2"},
		{"nowhere to go", deploying(neverGood), 3, 0, "failed true, goal 3, newest 3"},
		{"a stateful app", deploying(stateful), 3, 0, "failed true, goal 3, newest 3"},
		{"the revision before a pending release", deploying(releasePending), 2, 0, "failed true, goal 1, newest 3"},
	} {
		stored := proto.CloneOf(test.app)
		slot := &model.Slot{Outgoing: &model.Instance{Revision: test.outgoing}}
		app, failed := rollout.Fail(test.app, slot, &model.Crash{Revision: test.crashed})
		got := fmt.Sprintf("failed %t, goal %d, newest %d", failed, rollout.Goal(app), app.Revision)
		if got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
		if !proto.Equal(stored, test.app) {
			t.Errorf("%s: the stored app was changed", test.name)
		}
	}
}

// releases has new apps that each refer to some others. Those whose names begin with "r" have a pending release
// command, and no app has an instance.
type releases struct {
	rollout.State
	refersTo map[string][]string
}

func (s releases) App(name string) *model.App {
	app := &model.App{Name: name, Instances: 1, Revision: 1, Gate: new(model.Gate)}
	if strings.HasPrefix(name, "r") {
		app.Gate.Task = name
	}
	return app
}

func (s releases) Revision(app string, _ int32) *model.Revision {
	spec := &model.Spec{Env: map[string]string{}}
	for _, other := range s.refersTo[app] {
		spec.Env[other] = "${app." + other + "}"
	}
	return &model.Revision{Spec: spec}
}

func (s releases) Task(id string) *model.Task {
	return &model.Task{State: tasks.Pending, Spec: s.Revision(id, 1).Spec}
}

func (releases) Slots(string) iter.Seq[*model.Slot] { return slices.Values([]*model.Slot{}) }

func TestAppsWaitForReleasesButNeverInACircle(t *testing.T) {
	for _, test := range []struct {
		name     string
		refersTo map[string][]string
		want     []string
	}{
		{"an unrelated app", map[string][]string{"r1": nil, "worker": nil}, []string{"worker awaits r1"}},
		{"a database", map[string][]string{"r1": {"db"}, "db": nil}, []string{"r1 needs db", "r1 starts after db"}},
		{"what the database uses", map[string][]string{"r1": {"db"}, "db": {"dns"}, "dns": nil},
			[]string{"db starts after dns", "r1 needs db", "r1 starts after db"}},
		{"releases that need each other's apps", map[string][]string{"r1": {"r2"}, "r2": {"r1"}},
			[]string{"r1 awaits r2", "r1 needs r2"}},
	} {
		var got []string
		applied := slices.Sorted(maps.Keys(test.refersTo))
		for app, gate := range rollout.OrderReleases(releases{refersTo: test.refersTo}, applied) {
			for other := range gate.Needs {
				got = append(got, app+" needs "+other)
			}
			for other := range gate.Awaits {
				got = append(got, app+" awaits "+other)
			}
			for _, other := range gate.Dependencies {
				got = append(got, app+" starts after "+other)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
