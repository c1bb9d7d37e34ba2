package control

import (
	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/placement"
	"github.com/belay-run/belay/internal/state"
)

// place holds one auction for all that these apps need.
func (c *Controller) place(tx *state.Tx, apps []string) {
	var slots []*model.Slot
	var requests []placement.Request
	spreads := map[string]placement.Spread{}
	w := c.world(tx)
	for _, name := range apps {
		delete(c.agenda.unplaced, name)
		app := tx.App(name)
		if app == nil {
			continue
		}
		whole := withSlots(tx.Snapshot, app)
		for _, need := range lifecycle.Needs(w, whole) {
			if spreads[name] == nil {
				spreads[name] = spread(whole)
			}
			request := requestFor(tx.Snapshot, need.Slot)
			request.Frees = need.Frees
			slots, requests = append(slots, need.Slot), append(requests, request)
		}
	}
	if len(requests) == 0 {
		return
	}

	used := map[string]map[int32]bool{}
	for i, choice := range placement.Place(offers(tx.Snapshot), spreads, requests) {
		slot := slots[i]
		if choice.Cell == "" {
			c.agenda.unplaced[slot.App] = true
			putSlot(tx, lifecycle.Unplaced(slot, choice.Reason))
			continue
		}
		cell := tx.Cell(choice.Cell)
		if used[cell.Name] == nil {
			used[cell.Name] = usedPorts(tx.Snapshot, cell)
		}
		ports := placement.Ports(cell.FirstPort, cell.LastPort, used[cell.Name], requests[i].Ports, slot.Current.Id)
		putSlot(tx, lifecycle.Placed(slot, lifecycle.Room{Cell: cell, Ports: ports, Memory: requests[i].Memory}))
	}
}

func requestFor(s *state.Snapshot, slot *model.Slot) placement.Request {
	spec := s.Revision(slot.App, slot.Current.Revision).Spec
	return placement.Request{
		App: slot.App, Memory: spec.Memory, Ports: 1 + len(spec.ExtraPorts), Tags: spec.Tags, Prefer: slot.Current.MoveTo,
	}
}

// spread counts only current instances, since the others are on their way out.
func spread(app lifecycle.App) placement.Spread {
	counts := placement.Spread{}
	for _, slot := range app.Slots {
		if cell := slot.Current.GetCell(); cell != "" {
			counts[cell]++
		}
	}
	return counts
}

func offers(s *state.Snapshot) []placement.Cell {
	cells := make([]placement.Cell, 0, s.Count(state.KindCell))
	for cell := range s.Cells() {
		load := s.Load(cell.Name)
		cells = append(cells, placement.Cell{
			Name: cell.Name, Zone: cell.Zone, Tags: cell.Tags, Cordoned: cell.Cordoned, Lost: cell.Lost,
			Memory: cell.Memory, Reserved: load.Memory, FreePorts: int(cell.LastPort-cell.FirstPort+1) - load.Ports,
			Instances: load.Instances, Starting: load.Starting,
		})
	}
	return cells
}

func usedPorts(s *state.Snapshot, cell *model.Cell) map[int32]bool {
	used := map[int32]bool{}
	mark := func(ports []int32) {
		for _, port := range ports {
			used[port] = true
		}
	}
	for slot := range s.SlotsOn(cell.Name) {
		for _, instance := range slot.Instances() {
			if instance.Cell == cell.Name {
				mark(instance.Ports)
			}
		}
	}
	for hold := range s.PortHoldsAt(cell.Ip) {
		mark(hold.Ports)
	}
	return used
}
