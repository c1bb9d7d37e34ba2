package rollout

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
)

// maxReleases bounds the releases of one apply, since each of its apps waits for each of them.
const maxReleases = 100

// step is an app's release command, or the start of its instances.
type step struct {
	app     string
	release bool
}

func releaseOf(app string) step { return step{app, true} }
func startOf(app string) step   { return step{app, false} }

// waitGraph knows which step waits for which. No wait is added that would close a circle.
type waitGraph struct {
	state State
	// gates are the pending releases of the apps that are being applied, as far as they have been worked out.
	gates map[string]*model.Gate
	// uses caches usedBy.
	uses map[string][]string
}

// OrderReleases says who waits for whom among apps that are applied together, and returns their pending releases.
//
// A release waits for the apps that it refers to, and every app waits for every release that can do without it.
// Where two releases need each other's app, the first one gets what it needs. A new app's instances also wait for
// the apps that it refers to.
func OrderReleases(s State, applied []string) map[string]*model.Gate {
	g := waitGraph{state: s, gates: map[string]*model.Gate{}, uses: map[string][]string{}}
	together := map[string]bool{}
	for _, name := range applied {
		together[name] = true
	}
	// Both are by the app that has a release: who should wait for it, and its revision.
	waiters := map[string][]string{}
	releases := map[string]int32{}
	var pending []string
	for _, name := range applied {
		app := s.App(name)
		if !app.ReleasePending() {
			continue
		}
		pending = append(pending, name)
		g.gates[name] = &model.Gate{
			Meanwhile: app.Gate.Meanwhile, Task: app.Gate.Task, Instances: app.Gate.Instances,
			Awaits: map[string]int32{}, Needs: map[string]int32{},
		}
		// A wait from an earlier apply stays, unless the awaited app is part of this one.
		for other, number := range app.Gate.Awaits {
			if !together[other] {
				waiters[other] = append(waiters[other], name)
				releases[other] = number
			}
		}
	}
	for _, name := range pending {
		if g.gates[name].Task != "" {
			waiters[name] = pending
			releases[name] = s.App(name).Revision
			g.addNeeds(name, together)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(releases)) {
		before := g.prerequisites(releaseOf(name), true)
		for _, waiter := range waiters[name] {
			//mutant:circular-wait
			circular := before[startOf(waiter)]
			if waiter != name && !circular {
				g.gates[waiter].Awaits[name] = releases[name]
			}
		}
	}
	for _, name := range pending {
		g.addDependencies(name)
	}
	return g.gates
}

// addDependencies has an app's first instances wait for the apps that it refers to, unless those wait for it or
// refer back to it.
func (g *waitGraph) addDependencies(name string) {
	app, gate := g.state.App(name), g.gates[name]
	if app.EffectiveRevision() != 0 || app.Instances == 0 {
		return
	}
	for _, r := range g.state.Revision(name, app.Revision).Spec.References() {
		if there, _ := available(g.state, r.App, 0); there || slices.Contains(gate.Dependencies, r.App) {
			continue
		}
		if !g.usesApp(r.App, name, map[string]bool{}) && !g.prerequisites(startOf(r.App), true)[startOf(name)] {
			gate.Dependencies = append(gate.Dependencies, r.App)
		}
	}
}

// addNeeds has an app's release command wait for the apps that it refers to.
func (g *waitGraph) addNeeds(name string, together map[string]bool) {
	gate := g.gates[name]
	task := g.state.Task(gate.Task)
	if task.GetState() != tasks.Pending {
		return
	}
	for _, r := range task.Spec.References() {
		other := g.state.App(r.App)
		if g.prerequisites(startOf(r.App), false)[releaseOf(name)] {
			continue
		}
		// An app that refers back is a peer. If it has run before, it may need this very deploy to be ready again.
		if other.EffectiveRevision() != 0 && g.usesApp(r.App, name, map[string]bool{}) {
			continue
		}
		var number int32
		if together[r.App] && other.Revision != other.GoodRevision {
			number = other.Revision
		}
		gate.Needs[r.App] = number
	}
}

// prerequisites is a step and all that it waits for. With countUses, instances also count as waiting for the apps
// that they use and that do not serve. Nothing holds them back for those, but they may not turn ready without them.
func (g *waitGraph) prerequisites(first step, countUses bool) map[step]bool {
	seen := map[step]bool{}
	var visit func(step)
	visit = func(s step) {
		if seen[s] {
			return
		}
		seen[s] = true
		gate := cmp.Or(g.gates[s.app], g.state.App(s.app).GetGate())
		if s.release {
			for name := range gate.GetNeeds() {
				visit(startOf(name))
			}
			return
		}
		if gate.GetTask() != "" {
			visit(releaseOf(s.app))
		}
		for name := range gate.GetAwaits() {
			visit(releaseOf(name))
		}
		for _, name := range gate.GetDependencies() {
			visit(startOf(name))
		}
		for _, name := range g.usedBy(s.app) {
			if countUses && !tasks.Serves(g.state, name) {
				visit(startOf(name))
			}
		}
	}
	visit(first)
	return seen
}

// usedBy names the apps that one refers to, and its companion.
func (g *waitGraph) usedBy(name string) []string {
	names, known := g.uses[name]
	if !known {
		spec := g.state.Revision(name, g.state.App(name).GetRevision()).GetSpec()
		for _, r := range spec.References() {
			names = append(names, r.App)
		}
		if companion := spec.GetStateful().GetCompanion(); companion != "" {
			names = append(names, companion)
		}
		g.uses[name] = names
	}
	return names
}

// usesApp reports whether one app uses another, even if only through others.
func (g *waitGraph) usesApp(user, name string, seen map[string]bool) bool {
	seen[user] = true
	return slices.ContainsFunc(g.usedBy(user), func(used string) bool {
		return used == name || !seen[used] && g.usesApp(used, name, seen)
	})
}

// FollowNewReleases finds the apps that wait for a release which an apply has replaced, and returns copies that
// wait for the new one. It refuses an apply that has too many releases.
func FollowNewReleases(s State, applied []string) (changed []*model.App, err error) {
	newer := map[string]int32{}
	for _, name := range applied {
		if app := s.App(name); app.Gate.GetTask() != "" {
			newer[name] = app.Revision
		}
	}
	if len(newer) > maxReleases {
		return nil, refusal.Invalid(
			"%d of these apps have a release to run; apply at most %d such apps together", len(newer), maxReleases)
	}
	for stored := range s.Apps() {
		app := stored
		for name, number := range stored.Gate.GetAwaits() {
			if newer[name] > number {
				app = proto.CloneOf(app)
				app.Gate.Awaits[name] = newer[name]
			}
		}
		if app != stored {
			changed = append(changed, app)
		}
	}
	return changed, nil
}
