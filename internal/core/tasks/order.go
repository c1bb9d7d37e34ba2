package tasks

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// step is an app's release, or the start of its instances.
type step struct {
	app     string
	release bool
}

// order knows which step waits for which. It takes in no wait that would close a circle.
type order struct {
	World
	// gates are those of the apps that are being applied, as far as they have been made.
	gates map[string]*model.Gate
	uses  map[string][]string
}

// Arrange says who waits for whom among apps that are applied together, and returns the gates of those that
// have one. A release waits for the apps that it refers to, and every app waits for every release that can
// do without it. Where two releases need each other's app, the first one gets what it needs. A new app's instances
// also wait for the apps that it refers to.
func Arrange(w World, applied []string) map[string]*model.Gate {
	o := order{World: w, gates: map[string]*model.Gate{}, uses: map[string][]string{}}
	together := map[string]bool{}
	for _, name := range applied {
		together[name] = true
	}
	// What an earlier apply left an app waiting for stays, unless this one has a word on that app.
	waiters, releases := map[string][]string{}, map[string]int32{}
	var gated []string
	for _, name := range applied {
		if app := w.App(name); app.Gated() {
			gated, o.gates[name] = append(gated, name), &model.Gate{
				Meanwhile: app.Gate.Meanwhile,
				Task:      app.Gate.Task,
				Instances: app.Gate.Instances,
			}
			for other, number := range app.Gate.Awaits {
				if !together[other] {
					waiters[other], releases[other] = append(waiters[other], name), number
				}
			}
		}
	}
	for _, name := range gated {
		if o.gates[name].Task != "" {
			waiters[name], releases[name] = gated, w.App(name).Revision
			o.addNeeds(name, together)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(releases)) {
		before := o.before(step{name, true}, true)
		for _, waiter := range waiters[name] {
			//mutant:circular-wait
			circular := before[step{waiter, false}]
			if gate := o.gates[waiter]; waiter != name && !circular {
				gate.Awaits = with(gate.Awaits, name, releases[name])
			}
		}
	}
	for _, name := range gated {
		o.addDependencies(name)
	}
	return o.gates
}

// addDependencies has an app's first instances wait for the apps that it refers to, unless those wait for it or refer
// back.
func (o *order) addDependencies(name string) {
	app, gate := o.App(name), o.gates[name]
	if gate.Meanwhile != 0 || app.Instances == 0 {
		return
	}
	for _, r := range o.Revision(name, app.Revision).Spec.References() {
		if there, _ := o.available(r.App, 0); there || slices.Contains(gate.Dependencies, r.App) {
			continue
		}
		if !o.usesApp(r.App, name, map[string]bool{}) && !o.before(step{r.App, false}, true)[step{name, false}] {
			gate.Dependencies = append(gate.Dependencies, r.App)
		}
	}
}

func (o *order) addNeeds(name string, together map[string]bool) {
	gate := o.gates[name]
	task := o.Task(gate.Task)
	if task.GetState() != Pending {
		return
	}
	for _, r := range task.Spec.References() {
		other := o.App(r.App)
		if o.before(step{r.App, false}, false)[step{name, true}] {
			continue
		}
		// One that refers back is a peer. If it has run, it may be this very deploy that it needs to be ready again.
		if other.Admitted() != 0 && o.usesApp(r.App, name, map[string]bool{}) {
			continue
		}
		var number int32
		if together[r.App] && other.Revision != other.GoodRevision {
			number = other.Revision
		}
		gate.Needs = with(gate.Needs, r.App, number)
	}
}

func with(numbers map[string]int32, name string, number int32) map[string]int32 {
	if numbers == nil {
		numbers = map[string]int32{}
	}
	numbers[name] = number
	return numbers
}

// before is a step and all that it waits for. With uses, instances count as waiting for the apps that they use
// and that do not serve: nothing holds them back for those, but they may not turn ready without.
func (o *order) before(first step, uses bool) map[step]bool {
	seen := map[step]bool{}
	var visit func(step)
	visit = func(s step) {
		if seen[s] {
			return
		}
		seen[s] = true
		gate := o.gates[s.app]
		if gate == nil {
			gate = o.App(s.app).GetGate()
		}
		if s.release {
			for name := range gate.GetNeeds() {
				visit(step{name, false})
			}
			return
		}
		if gate.GetTask() != "" {
			visit(step{s.app, true})
		}
		for name := range gate.GetAwaits() {
			visit(step{name, true})
		}
		for _, name := range gate.GetDependencies() {
			visit(step{name, false})
		}
		for _, name := range o.used(s.app) {
			if uses && !o.Serves(name) {
				visit(step{name, false})
			}
		}
	}
	visit(first)
	return seen
}

// used names the apps that one refers to, and its companion.
func (o *order) used(name string) []string {
	names, known := o.uses[name]
	if !known {
		spec := o.Revision(name, o.App(name).GetRevision()).GetSpec()
		for _, r := range spec.References() {
			names = append(names, r.App)
		}
		if companion := spec.GetStateful().GetCompanion(); companion != "" {
			names = append(names, companion)
		}
		o.uses[name] = names
	}
	return names
}

// usesApp reports whether one app uses another, even if only through others.
func (o *order) usesApp(user, name string, seen map[string]bool) bool {
	seen[user] = true
	return slices.ContainsFunc(o.used(user), func(used string) bool {
		return used == name || !seen[used] && o.usesApp(used, name, seen)
	})
}

// Follow returns an app that waits for the newer release where another has taken the place of one that it
// waited for. Newer has the revisions of the apps that have just got a release.
func Follow(app *model.App, newer map[string]int32) *model.App {
	followed := app
	for name, number := range app.Gate.GetAwaits() {
		if newer[name] > number {
			followed = proto.CloneOf(followed)
			followed.Gate.Awaits[name] = newer[name]
		}
	}
	return followed
}
