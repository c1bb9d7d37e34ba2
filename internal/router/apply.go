package router

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// apply makes a message's changes in one step. Requests wait only for as long as the change takes:
// a complete table is reduced to its differences first.
func (t *table) apply(m *apiv1.WatchRoutesResponse) {
	if m.GetComplete() {
		m = t.difference(m)
	}
	e := edit{table: t, touched: map[*app]map[string]bool{}}

	t.mu.Lock()
	for _, ref := range m.GetRemovedTargets() {
		if old := t.members[ref.GetId()]; old != nil && old.app.name == ref.GetApp() {
			e.dropMember(old)
		}
	}
	for _, name := range m.GetRemovedApps() {
		e.removeApp(name)
	}
	for _, routed := range m.GetApps() {
		e.putApp(routed)
	}
	for _, wanted := range m.GetTargets() {
		e.putMember(wanted)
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
		close(old.gone)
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

	members := maps.Clone(t.members)
	for _, wanted := range whole.GetTargets() {
		if old := members[wanted.GetId()]; old == nil || !old.is(wanted) {
			d.Targets = append(d.Targets, wanted)
		}
		delete(members, wanted.GetId())
	}
	for id, old := range members {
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
	return a.reason == routed.GetReason() && a.arriving == routed.GetArriving() && a.tls == routed.GetTls() &&
		a.restarting == routed.GetRestarting() && maps.Equal(a.restartingPorts, setOf(routed.GetRestartingPorts())) &&
		maps.Equal(a.blocking, setOf(routed.GetBlocking())) && slices.Equal(a.bindings, bindingsOf(routed))
}

// setOf is nil for no names, which is what nearly every app has.
func setOf(names []string) map[string]bool {
	if len(names) == 0 {
		return nil
	}
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

func (m *member) is(wanted *apiv1.Target) bool {
	ports := 0
	for range addresses(wanted) {
		ports++
	}
	return m.app.name == wanted.GetApp() && len(m.targets) == ports &&
		!slices.ContainsFunc(m.targets, func(t *target) bool { return !t.among(wanted) })
}

func (t *target) among(wanted *apiv1.Target) bool {
	address := wanted.GetAddress()
	if t.port.name != "" {
		address = wanted.GetExtraAddresses()[t.port.name]
	}
	return t.pool.address == address && t.h2c == speaksH2C(wanted)
}

// addresses gives the name and the address of each port that a target has.
func addresses(t *apiv1.Target) iter.Seq2[string, string] {
	return func(yield func(name, address string) bool) {
		if t.GetAddress() != "" && !yield("", t.GetAddress()) {
			return
		}
		for name, address := range t.GetExtraAddresses() {
			if name != "" && address != "" && !yield(name, address) {
				return
			}
		}
	}
}

func speaksH2C(t *apiv1.Target) bool { return t.GetProtocol() == model.Protocol_PROTOCOL_H2C }

func bindingsOf(routed *apiv1.RoutedApp) []binding {
	all := make([]binding, len(routed.GetRoutes()))
	for i, r := range routed.GetRoutes() {
		all[i] = binding{route{r.GetHost(), r.GetPath(), r.GetTcpPort()}, r.GetPort()}
	}
	return all
}
