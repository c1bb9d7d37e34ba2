package api

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// wholeTable is the route table at a snapshot.
func wholeTable(s *state.Snapshot) *apiv1.WatchRoutesResponse {
	b := tableBuilder{now: s}
	b.message.Position, b.message.Complete = position(s), true
	for app := range s.Apps() {
		if routed := routedApp(s, app.Name); routed != nil {
			b.addApp(routed)
		}
	}
	for op := range s.RunningOperations() {
		b.compareOperation(nil, op)
	}
	return &b.message
}

// tableChanges is what a router that knows the last snapshot must be told of an update, or nil. It leads
// straight to the newest table, so a late router never uses one that has already been taken back.
func tableChanges(last *state.Snapshot, update state.Update) *apiv1.WatchRoutesResponse {
	b := tableBuilder{last: last, now: update.Snapshot}
	seen, apps := map[state.Key]bool{}, map[string]bool{}
	for change := range update.Changes() {
		if seen[change.Key] {
			continue
		}
		seen[change.Key] = true
		switch record := cmp.Or(change.Before, change.After).(type) {
		case *model.App:
			apps[record.Name] = true
		case *model.Slot:
			apps[record.App] = true
			b.compareSlot(record.App, record.Index)
		case *model.PortHold:
			b.awaited = b.awaited || record.UnroutedAt > last.Head.Seq
		case *model.Operation:
			b.compareOperation(last.Operation(record.Id), b.now.Operation(record.Id))
		}
	}
	for name := range apps {
		b.compareApp(name)
	}
	if !b.awaited && proto.Size(&b.message) == 0 {
		return nil
	}
	b.message.Position = position(b.now)
	return &b.message
}

type tableBuilder struct {
	last, now *state.Snapshot
	message   apiv1.WatchRoutesResponse
	// awaited says that the server waits for this update to be confirmed, even if the table is the same.
	awaited bool
}

func hasRoute(s *state.Snapshot, app string) bool { return len(s.App(app).GetRoutes()) > 0 }

func routedApp(s *state.Snapshot, name string) *apiv1.RoutedApp {
	if !hasRoute(s, name) {
		return nil
	}
	app := s.App(name)
	outage := lifecycle.Down(app, s.Slots(name))
	return &apiv1.RoutedApp{Name: name, Routes: app.Routes, Reason: outage.Reason, Arriving: outage.Arriving}
}

func (b *tableBuilder) addApp(app *apiv1.RoutedApp) {
	b.message.Apps = append(b.message.Apps, app)
	for slot := range b.now.Slots(app.Name) {
		for instance := range slot.Serving() {
			b.addTarget(app.Name, instance)
		}
	}
}

func (b *tableBuilder) addTarget(app string, instance *model.Instance) {
	b.message.Targets = append(b.message.Targets, &apiv1.Target{
		App: app, Id: instance.Id, Address: instance.Address(), Protocol: b.now.Revision(app, instance.Revision).Spec.Protocol,
	})
}

func (b *tableBuilder) compareApp(name string) {
	switch before, after := routedApp(b.last, name), routedApp(b.now, name); {
	case proto.Equal(before, after):
	case after == nil:
		b.message.RemovedApps = append(b.message.RemovedApps, name)
	case before == nil:
		b.addApp(after)
	default:
		b.message.Apps = append(b.message.Apps, after)
	}
}

func (b *tableBuilder) compareSlot(app string, index int32) {
	before, after := b.last.Slot(app, index), b.now.Slot(app, index)
	for _, instance := range after.GetRetiring() {
		b.awaited = b.awaited || instance.CarriedAt != 0 && instance.UnroutedAt > b.last.Head.Seq
	}
	// An app that gains its first route or loses its last comes or goes whole.
	if !hasRoute(b.last, app) || !hasRoute(b.now, app) {
		return
	}
	was, is := slices.Collect(before.Serving()), slices.Collect(after.Serving())
	for _, instance := range is {
		if !hasInstance(was, instance.Id) {
			b.addTarget(app, instance)
		}
	}
	for _, instance := range was {
		if !hasInstance(is, instance.Id) {
			b.message.RemovedTargets = append(b.message.RemovedTargets, &apiv1.TargetRef{App: app, Id: instance.Id})
		}
	}
}

func hasInstance(instances []*model.Instance, id string) bool {
	return slices.ContainsFunc(instances, func(i *model.Instance) bool { return i.Id == id })
}

func (b *tableBuilder) compareOperation(before, after *model.Operation) {
	was, is := before.Running() && before.Routed, after.Running() && after.Routed
	switch {
	case is && !was:
		b.message.Tallies = append(b.message.Tallies, &apiv1.Tally{Operation: after.Id, Apps: after.Apps})
	case was && !is:
		b.message.RemovedTallies = append(b.message.RemovedTallies, before.Id)
	case is && after.FinishedIn > before.FinishedIn:
		b.awaited = true
	}
}
