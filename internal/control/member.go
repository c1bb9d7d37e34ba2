package control

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/members"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/placement"
	"github.com/belay-run/belay/internal/state"
)

func (c *Controller) memberWorld(tx *state.Tx) members.World {
	return members.World{World: c.world(tx), NewPort: c.endpointPorts(tx.Snapshot)}
}

func withMembers(s *state.Snapshot, app *model.App) members.App {
	whole := members.App{App: withSlots(s, app), Volumes: slices.Collect(s.VolumesOf(app.Name)), Endpoints: slices.Collect(s.EndpointsOf(app.Name))}
	if name := StatefulOf(s, app).GetPartOf(); name != "" && s.App(name).GetStateful() {
		whole.Served = slices.Collect(s.Slots(name))
	}
	return whole
}

// withProgress is withSlots for an operation, which in a stateful app goes by the members' rules.
func withProgress(w lifecycle.World, s *state.Snapshot, app *model.App) lifecycle.App {
	whole := withSlots(s, app)
	whole.Tasks = awaitedTasks(s, app)
	if app.Stateful {
		whole.Outstanding = func(op *model.Operation) (int32, []string) {
			return members.Outstanding(members.World{World: w}, withMembers(s, app), op)
		}
	}
	return whole
}

func volumeOf(s *state.Snapshot, slot *model.Slot) *model.Volume {
	return s.Volume(slot.Member.GetCell(), slot.Member.GetVolume())
}

// storeMembers carries a plan for a stateful app out.
func storeMembers(tx *state.Tx, app *model.App, plan members.Plan) {
	for _, volume := range plan.Volumes {
		putVolume(tx, volume)
	}
	for _, endpoint := range plan.NewEndpoints {
		putEndpoint(tx, endpoint)
	}
	store(tx, app, plan.Plan)
	for _, endpoint := range plan.OldEndpoints {
		removeEndpoint(tx, endpoint)
	}
}

// addMembers asks for room for the members that are to start. Those with a volume fit only on its cell.
func (a *auction) addMembers(app *model.App) {
	tx, w := a.tx, a.memberWorld(a.tx)
	whole := withMembers(tx.Snapshot, app)
	counts := placement.Spread{}
	for _, slot := range whole.Slots {
		if cell := slot.Member.GetCell(); cell != "" {
			counts[cell]++
		}
	}
	a.spreads[app.Name] = counts
	for _, need := range members.Needs(w, whole) {
		slot := need.Slot
		request := requestFor(tx.Snapshot, slot)
		request.Ports, request.Only = need.Ports, slot.Member.Cell
		if request.Only != "" {
			request.Frees = map[string]int64{request.Only: slot.Member.Memory}
			counts[request.Only]-- // The auction counts it in again.
		}
		a.lots = append(a.lots, lot{
			request: request,
			placed: func(cell *model.Cell) {
				room := lifecycle.Room{Cell: cell, Ports: a.ports(cell, need.Ports, slot.Current.Id), Memory: request.Memory}
				storeMembers(tx, app, members.Placed(w, app, slot, volumeOf(tx.Snapshot, slot), room))
			},
			unplaced: func(reason string) {
				a.agenda.unplaced[app.Name] = true
				putSlot(tx, lifecycle.Unplaced(slot, reason))
			},
		})
	}
}

// Standing says whether a stateful app is settled, and which hooks it owes. Any goroutine may call it.
func (c *Controller) Standing(s *state.Snapshot, app *model.App) (settled bool, owed []string) {
	w, whole := members.World{World: c.worldAt(s, time.Time{})}, withMembers(s, app)
	return members.Settled(w, whole), members.OwedHooks(w, whole)
}

// checkCount refuses a count that would remove a member which the app cannot do without, or that differs from a fixed one.
func (c *Controller) checkCount(tx *state.Tx, name string, spec *model.Spec, instances int32) error {
	app := tx.App(name)
	if why := spec.GetStateful().GetFixedCount(); why != "" {
		return checkFixedCount(tx.Snapshot, name, instances, why)
	}
	why := spec.GetStateful().GetNoScaleDown()
	if why == "" || app.GetDeleted() || instances >= app.GetInstances() {
		return nil
	}
	if slot := members.Joined(c.memberWorld(tx), withMembers(tx.Snapshot, app), instances); slot != nil {
		return refuse(Conflict, "%s cannot go down to %d, since %s has joined it: %s", app.Name, instances, slot.Name(), why)
	}
	return nil
}

func checkFixedCount(s *state.Snapshot, name string, instances int32, why string) error {
	if app := s.App(name); app != nil && !app.Deleted {
		if instances != app.Instances {
			return refuse(Conflict, "%s cannot go from %d to %d: %s", name, app.Instances, instances, why)
		}
		return nil
	}
	var had int32
	for volume := range s.VolumesOf(name) {
		if volume.State == volumeKept {
			had = max(had, volume.Index+1)
		}
	}
	if had != 0 && had != instances {
		return refuse(Conflict, "%s cannot have %d members, since it would get the volumes of an earlier %d; keep that count, or remove them with `belay volume rm`",
			name, instances, had)
	}
	return nil
}

// checkKind refuses to turn an app into another kind, whose instances could not take over from its own.
func checkKind(s *state.Snapshot, m *model.Manifest) error {
	old := s.App(m.Name)
	if old == nil {
		return nil
	}
	if was := s.Revision(old.Name, old.Revision).Spec.Kind(); was != m.Spec.Kind() {
		return refuse(Conflict, "%s is of the kind %s, and cannot turn into %s; choose another name, or let `belay delete %s` finish first",
			m.Name, was, m.Spec.Kind(), m.Name)
	}
	return nil
}

// membersOn lists the slots whose members have their volumes on a cell.
func membersOn(s *state.Snapshot, cell string) (slots []*model.Slot) {
	for volume := range s.VolumesOn(cell) {
		if slot := s.Slot(volume.App, volume.Index); slot.GetMember().GetVolume() == volume.Id {
			slots = append(slots, slot)
		}
	}
	return slots
}

func appsOf(slots []*model.Slot) []string {
	apps := set{}
	for _, slot := range slots {
		apps[slot.App] = true
	}
	return apps.sorted()
}
