package router

import (
	"maps"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

// edit is one message being applied, under the table's lock.
type edit struct {
	*table
	// touched has, for each app that changes, the instances that blocked it before.
	touched map[*app][]string
	// hadTargets holds the routes for which a changed app had a target before.
	hadTargets []route
	dropped    []*target
}

// touch comes before any change to an app. The requests that it wakes get the lock once the edit is over.
func (e *edit) touch(a *app) {
	if _, touched := e.touched[a]; touched {
		return
	}
	e.touched[a] = a.spec.GetBlocking()
	for _, r := range a.spec.GetRoutes() {
		e.routes.find(routeOf(r)).wake()
		if len(a.ports[r.Port].targets) > 0 {
			e.hadTargets = append(e.hadTargets, routeOf(r))
		}
	}
}

func (e *edit) putApp(routed *apiv1.RoutedApp) {
	a := e.apps[routed.GetName()]
	if a == nil {
		a = &app{name: routed.GetName(), ports: map[string]*port{}, counter: e.operationCounts.retain(routed.GetName())}
		e.apps[a.name] = a
	}
	e.touch(a)
	e.setSpec(a, routed)
}

func (e *edit) removeApp(name string) {
	a := e.apps[name]
	if a == nil {
		return
	}
	e.touch(a)
	for len(a.entries) > 0 {
		e.dropEntry(a.entries[0])
	}
	e.setSpec(a, nil)
	e.operationCounts.unref(name)
	delete(e.apps, name)
}

// setSpec replaces an app's settings and routes. The spec is nil for an app that is removed.
func (e *edit) setSpec(a *app, spec *apiv1.RoutedApp) {
	for _, r := range spec.GetRoutes() {
		// Apps that start together call each other at once, so a new address is worth the same wait.
		if e.isCellProxy && e.routes.find(routeOf(r)) == nil {
			e.hadTargets = append(e.hadTargets, routeOf(r))
		}
	}
	for _, r := range a.spec.GetRoutes() {
		p := a.ports[r.Port]
		p.routes--
		e.routes.remove(routeOf(r), p)
	}
	a.spec = spec
	for _, r := range spec.GetRoutes() {
		p := a.portNamed(r.Port)
		p.routes++
		e.routes.add(routeOf(r), p)
	}
}

func (a *app) portNamed(name string) *port {
	if a.ports[name] == nil {
		a.ports[name] = &port{app: a, name: name}
	}
	return a.ports[name]
}

// putEntry adds an instance, or gives it new addresses. One that stays the same keeps its connections.
func (e *edit) putEntry(wanted *apiv1.Target) {
	a := e.apps[wanted.GetApp()]
	entry := e.entries[wanted.GetId()]
	switch {
	case entry == nil:
	case entry.equals(wanted):
		return
	case entry.app != a:
		e.dropEntry(entry)
		entry = nil
	}
	if a == nil {
		return // No route leads to it.
	}
	e.touch(a)
	if entry == nil {
		entry = e.addEntry(a, wanted.GetId())
	}
	entry.targets = slices.DeleteFunc(entry.targets, func(t *target) bool {
		stale := !t.isIn(wanted)
		if stale {
			e.dropTarget(t)
		}
		return stale
	})
	kept := entry.targets
	for name, address := range addresses(wanted) {
		p := a.portNamed(name)
		if slices.ContainsFunc(kept, func(t *target) bool { return t.port == p }) {
			continue
		}
		added := &target{
			instance: entry.instance, port: p, h2c: speaksH2C(wanted), index: len(p.targets),
			pool: pool{address: address, idleTimeout: e.limits.idle}, gone: make(chan struct{}),
		}
		p.targets = append(p.targets, added)
		entry.targets = append(entry.targets, added)
	}
}

func (e *edit) addEntry(a *app, id string) *tableEntry {
	i := e.busy[id]
	if i == nil {
		i = &instance{id: id}
	}
	delete(e.busy, id)
	i.dropped.Store(false)
	entry := &tableEntry{instance: i, app: a, index: len(a.entries)}
	a.entries = append(a.entries, entry)
	e.entries[id] = entry
	return entry
}

func (e *edit) dropEntry(old *tableEntry) {
	a := old.app
	e.touch(a)
	for _, t := range old.targets {
		e.dropTarget(t)
	}
	last := len(a.entries) - 1
	a.entries[old.index] = a.entries[last]
	a.entries[old.index].index = old.index
	a.entries = slices.Delete(a.entries, last, last+1)
	delete(e.entries, old.id)

	old.dropped.Store(true)
	if old.inFlight.Load() > 0 {
		e.busy[old.id] = old.instance
	}
}

func (e *edit) dropTarget(old *target) {
	p := old.port
	last := len(p.targets) - 1
	p.targets[old.index] = p.targets[last]
	p.targets[old.index].index = old.index
	p.targets = slices.Delete(p.targets, last, last+1)
	e.dropped = append(e.dropped, old)
}

// finish notes the routes that have lost their last target and the streams that block a restart, and forgets
// the ports that nothing uses.
func (e *edit) finish(now time.Time) {
	if longest := max(e.limits.crashWait, e.limits.restartWait); now.Sub(e.pruned) > longest {
		maps.DeleteFunc(e.emptiedAt, func(_ route, since time.Time) bool { return now.Sub(since) > longest })
		e.pruned = now
	}
	for _, r := range e.hadTargets {
		if d := e.routes.find(r); d == nil || d.size() == 0 {
			e.emptiedAt[r] = now
		}
	}
	for a, blocked := range e.touched {
		e.reviewStreams(a, blocked)
		e.reviewStreams(a, a.spec.GetBlocking())
		maps.DeleteFunc(a.ports, func(_ string, p *port) bool { return p.routes == 0 && len(p.targets) == 0 })
	}
}
