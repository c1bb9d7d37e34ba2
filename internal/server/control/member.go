package control

import (
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/server/state"
)

func (c *Controller) memberWorld(tx *state.Tx) members.World {
	return members.World{World: c.world(tx), NewPort: c.endpointPorts(tx.Snapshot)}
}

func withMembers(s *state.Snapshot, app *model.App) members.App {
	whole := members.App{
		App:       withSlots(s, app),
		Volumes:   slices.Collect(s.VolumesOf(app.Name)),
		Endpoints: slices.Collect(s.EndpointsOf(app.Name)),
	}
	if name := StatefulOf(s, app).GetPartOf(); name != "" && s.App(name).GetStateful() {
		whole.Served = slices.Collect(s.Slots(name))
	}
	for _, name := range drainedCallers(s, whole.App) {
		whole.Callers = append(whole.Callers, slices.Collect(s.Slots(name)))
	}
	return whole
}

// drainedCallers names the stateless apps that refer to a stateful one from a drained cell which has one of its
// members.
func drainedCallers(s *state.Snapshot, app lifecycle.App) []string {
	callers := set{}
	for _, member := range app.Slots {
		cell := member.Member.GetCell()
		if !app.Referenced || !s.Cell(cell).GetCordoned() {
			continue
		}
		for slot := range s.SlotsOn(cell) {
			for _, instance := range slot.Instances() {
				refers := slices.ContainsFunc(s.References(slot.App, instance.Revision), func(r model.Reference) bool {
					return r.App == app.Name
				})
				if refers && slot.Member == nil {
					callers[slot.App] = true
				}
			}
		}
	}
	return callers.sorted()
}

// withProgress is withSlots for an operation, which in a stateful app goes by the members' rules.
func withProgress(w lifecycle.World, s *state.Snapshot, app *model.App) lifecycle.App {
	whole := withSlots(s, app)
	if app.SetAside != "" {
		whole.Outstanding = func(*model.Operation) (int32, []string) { return 1, []string{asideSentence(app)} }
		return whole
	}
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
				room := lifecycle.Room{
					Cell:      cell,
					Ports:     a.ports(cell, need.Ports, slot.Current.Id),
					Resources: request.Resources,
				}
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
	if app.SetAside != "" {
		return false, nil
	}
	w, whole := members.World{World: c.worldAt(s, time.Time{})}, withMembers(s, app)
	return members.Settled(w, whole), members.OwedHooks(w, whole)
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
