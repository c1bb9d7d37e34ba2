package router

import (
	"maps"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/model"
)

// apply makes a message's changes in one step. Requests wait only for as long as the change takes:
// a complete table is reduced to its differences first.
func (t *table) apply(m *apiv1.WatchRoutesResponse) {
	if m.GetComplete() {
		m = t.difference(m)
	}
	e := edit{table: t, touched: map[*app]bool{}}

	t.mu.Lock()
	for _, ref := range m.GetRemovedTargets() {
		if old := t.targets[ref.GetId()]; old != nil && old.app.name == ref.GetApp() {
			e.dropTarget(old)
		}
	}
	for _, name := range m.GetRemovedApps() {
		e.removeApp(name)
	}
	for _, routed := range m.GetApps() {
		e.putApp(routed)
	}
	for _, wanted := range m.GetTargets() {
		e.putTarget(wanted)
	}
	for _, operation := range m.GetRemovedTallies() {
		t.tallies.remove(operation)
	}
	for _, tally := range m.GetTallies() {
		t.tallies.put(tally)
	}
	if m.GetPosition() != nil {
		t.position = m.GetPosition()
	}
	e.finish(time.Now())
	t.mu.Unlock()

	if m.GetPosition() != nil {
		t.announce()
	}
	for _, old := range e.dropped {
		old.pool.close()
	}
}

// difference gives the changes that lead from the table to a complete one.
func (t *table) difference(whole *apiv1.WatchRoutesResponse) *apiv1.WatchRoutesResponse {
	d := &apiv1.WatchRoutesResponse{Position: whole.GetPosition(), Tallies: whole.GetTallies()}

	apps := maps.Clone(t.apps)
	for _, routed := range whole.GetApps() {
		if a := apps[routed.GetName()]; a == nil || !a.is(routed) {
			d.Apps = append(d.Apps, routed)
		}
		delete(apps, routed.GetName())
	}
	d.RemovedApps = slices.Collect(maps.Keys(apps))

	targets := maps.Clone(t.targets)
	for _, wanted := range whole.GetTargets() {
		if old := targets[wanted.GetId()]; old == nil || !old.is(wanted) {
			d.Targets = append(d.Targets, wanted)
		}
		delete(targets, wanted.GetId())
	}
	for id, old := range targets {
		d.RemovedTargets = append(d.RemovedTargets, &apiv1.TargetRef{App: old.app.name, Id: id})
	}

	operations := maps.Clone(t.tallies.operations)
	for _, tally := range whole.GetTallies() {
		delete(operations, tally.GetOperation())
	}
	d.RemovedTallies = slices.Collect(maps.Keys(operations))
	return d
}

func (a *app) is(routed *apiv1.RoutedApp) bool {
	return a.reason == routed.GetReason() && a.arriving == routed.GetArriving() && slices.Equal(a.routes, routesOf(routed))
}

func (t *target) is(wanted *apiv1.Target) bool {
	return t.app.name == wanted.GetApp() && t.pool.address == wanted.GetAddress() && t.h2c == speaksH2C(wanted)
}

func speaksH2C(t *apiv1.Target) bool { return t.GetProtocol() == model.Protocol_PROTOCOL_H2C }

func routesOf(routed *apiv1.RoutedApp) []route {
	all := make([]route, len(routed.GetRoutes()))
	for i, r := range routed.GetRoutes() {
		all[i] = route{r.GetHost(), r.GetPath()}
	}
	return all
}

// edit is one message being applied, under the table's lock.
type edit struct {
	*table
	touched map[*app]bool
	// served holds the routes of touched apps that had a target before.
	served  []route
	dropped []*target
}

// touch comes before any change to an app.
func (e *edit) touch(a *app) {
	if e.touched[a] {
		return
	}
	e.touched[a] = true
	if len(a.targets) > 0 {
		e.served = append(e.served, a.routes...)
	}
}

func (e *edit) putApp(routed *apiv1.RoutedApp) {
	a := e.apps[routed.GetName()]
	if a == nil {
		a = &app{name: routed.GetName(), counter: e.tallies.hold(routed.GetName()), changed: make(chan struct{})}
		e.apps[a.name] = a
	}
	e.touch(a)
	a.reason, a.arriving = routed.GetReason(), routed.GetArriving()
	e.setRoutes(a, routesOf(routed))
}

func (e *edit) removeApp(name string) {
	a := e.apps[name]
	if a == nil {
		return
	}
	e.touch(a)
	for len(a.targets) > 0 {
		e.dropTarget(a.targets[0])
	}
	e.setRoutes(a, nil)
	e.tallies.drop(name)
	delete(e.apps, name)
}

func (e *edit) setRoutes(a *app, wanted []route) {
	for _, r := range a.routes {
		e.routes.remove(r, a)
	}
	a.routes = wanted
	for _, r := range wanted {
		e.routes.add(r, a)
	}
}

func (e *edit) putTarget(wanted *apiv1.Target) {
	id := wanted.GetId()
	if old := e.targets[id]; old != nil {
		if old.is(wanted) {
			return
		}
		e.dropTarget(old)
	}
	a := e.apps[wanted.GetApp()]
	if a == nil {
		return // No route leads to it.
	}
	e.touch(a)
	i := e.busy[id]
	if i == nil {
		i = &instance{id: id}
	}
	delete(e.busy, id)
	i.dropped.Store(false)
	added := &target{
		instance: i, app: a, h2c: speaksH2C(wanted), index: len(a.targets),
		pool: pool{address: wanted.GetAddress(), keep: e.limits.idle},
	}
	a.targets = append(a.targets, added)
	e.targets[id] = added
}

func (e *edit) dropTarget(old *target) {
	a := old.app
	e.touch(a)
	last := len(a.targets) - 1
	a.targets[old.index] = a.targets[last]
	a.targets[old.index].index = old.index
	a.targets = slices.Delete(a.targets, last, last+1)
	delete(e.targets, old.id)

	old.dropped.Store(true)
	if old.inFlight.Load() > 0 {
		e.busy[old.id] = old.instance
	}
	e.dropped = append(e.dropped, old)
}

// finish notes the routes that have lost their last target, and wakes the requests that wait.
func (e *edit) finish(now time.Time) {
	if now.Sub(e.pruned) > e.limits.arrival {
		maps.DeleteFunc(e.lost, func(_ route, since time.Time) bool { return now.Sub(since) > e.limits.arrival })
		e.pruned = now
	}
	for _, r := range e.served {
		if a := e.routes.owner(r); a == nil || len(a.targets) == 0 {
			e.lost[r] = now
		}
	}
	for a := range e.touched {
		close(a.changed)
		a.changed = make(chan struct{})
	}
}
