package control

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/server/state"
)

// lot is one thing that needs a cell, and what to do with the answer.
type lot struct {
	// app is empty for a task.
	app      string
	request  placement.Request
	placed   func(*model.Cell)
	unplaced func(reason string)
}

// auction gathers the lots of one round.
type auction struct {
	*Controller
	tx      *state.Tx
	lots    []lot
	spreads map[string]placement.Spread
	// used is otherPorts and those given out since, by cell, filled as each cell comes up.
	used map[string]map[int32]bool
}

// place holds one auction for all that these apps and tasks need.
func (c *Controller) place(tx *state.Tx, apps, tasks []string) {
	a := auction{Controller: c, tx: tx, spreads: map[string]placement.Spread{}, used: map[string]map[int32]bool{}}
	for _, name := range apps {
		delete(c.agenda.unplaced, name)
		if app := tx.App(name); app != nil && app.SetAside == "" {
			a.addGuarded(app)
		}
	}
	for _, id := range tasks {
		delete(c.agenda.unplacedTasks, id)
		a.addTask(tx.Task(id))
	}
	if len(a.lots) == 0 {
		return
	}

	requests := make([]placement.Request, len(a.lots))
	for i, lot := range a.lots {
		requests[i] = lot.request
	}
	for i, choice := range placeUnlessHeld(tx.Snapshot, a.spreads, requests) {
		if lot := a.lots[i]; lot.app == "" {
			lot.settle(tx, choice)
		} else {
			c.guard(tx, lot.app, func() { lot.settle(tx, choice) })
		}
	}
}

func (l lot) settle(tx *state.Tx, choice placement.Choice) {
	if choice.Cell == "" {
		l.unplaced(choice.Reason)
	} else {
		l.placed(tx.Cell(choice.Cell))
	}
}

// addGuarded adds an app's lots, or none if its rules fail.
func (a *auction) addGuarded(app *model.App) {
	add, first := a.addApp, len(a.lots)
	if app.Stateful {
		add = a.addMembers
	}
	if !a.guard(a.tx, app.Name, func() { add(app) }) {
		a.lots = a.lots[:first]
	}
	for i := first; i < len(a.lots); i++ {
		a.lots[i].app = app.Name
	}
}

func (a *auction) addApp(app *model.App) {
	tx, w, lots := a.tx, a.world(a.tx), len(a.lots)
	whole := withSlots(tx.Snapshot, app)
	for _, need := range lifecycle.Needs(w, whole) {
		request := requestFor(tx.Snapshot, need.Slot)
		request.Frees = need.Frees
		a.lots = append(a.lots, lot{
			request: request,
			placed:  func(cell *model.Cell) { a.reserve(need.Slot, cell) },
			unplaced: func(reason string) {
				a.agenda.unplaced[app.Name] = true
				putSlot(tx, lifecycle.Unplaced(need.Slot, reason))
			},
		})
	}

	if app.Guest && tx.Count(state.KindCell) == 0 {
		a.agenda.unplaced[app.Name] = true // Foreign cells may take its slots, so this is no failure.
		return
	}
	for vacant := range a.guestSlots(tx.Snapshot, app) {
		index := vacant.Index
		if vacant.Current.GetState() != model.State_STATE_PENDING || index >= app.Instances ||
			tx.Slot(app.Name, index).GetCurrent() != nil {
			continue
		}
		a.lots = append(a.lots, lot{
			request: placement.ForInstance(app.Name, tx.Revision(app.Name, app.Revision).Spec),
			placed: func(cell *model.Cell) {
				a.options.Guest.Yield(tx, app.Name, index)
				slot := lifecycle.Adopt(w, app,
					cmp.Or(tx.Slot(app.Name, index), &model.Slot{App: app.Name, Index: index}), vacant.Crashes)
				putSlot(tx, slot)
				a.reserve(slot, cell)
			},
			unplaced: func(reason string) {
				a.agenda.unplaced[app.Name] = true
				a.options.Guest.Unplaced(tx, app.Name, index, reason)
			},
		})
	}
	if len(a.lots) > lots {
		a.spreads[app.Name] = spread(whole)
	}
}

func (a *auction) reserve(slot *model.Slot, cell *model.Cell) {
	request := requestFor(a.tx.Snapshot, slot)
	ports := a.ports(cell, request.Ports, slot.Current.Id)
	putSlot(a.tx, lifecycle.Placed(slot, lifecycle.Room{
		Cell:      cell,
		Ports:     ports,
		Resources: request.Resources,
	}))
}

func (a *auction) ports(cell *model.Cell, count int, instance string) []int32 {
	if a.used[cell.Name] == nil {
		a.used[cell.Name] = otherPorts(a.tx.Snapshot, cell)
	}
	used := a.used[cell.Name]
	ports := placement.Ports(cell.FirstPort, cell.LastPort, func(port int32) bool {
		return used[port] || a.tx.InstanceHasPort(cell.Name, port)
	}, count, instance)
	for _, port := range ports {
		used[port] = true
	}
	return ports
}

func requestFor(s *state.Snapshot, slot *model.Slot) placement.Request {
	request := placement.ForInstance(slot.App, s.Revision(slot.App, slot.Current.Revision).Spec)
	request.Prefer = slot.Current.MoveTo
	return request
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
			Name:      cell.Name,
			Zone:      cell.Zone,
			Tags:      cell.Tags,
			Stacks:    cell.Stacks,
			Abilities: cell.Abilities,
			Cordoned:  cell.Cordoned,
			Lost:      cell.Lost,
			Capacity:  cell.Capacity(),
			Free:      cell.Capacity().Minus(load.Resources),
			FreePorts: int(cell.LastPort-cell.FirstPort+1) - load.Ports,
			Instances: load.Instances + load.Tasks,
			Starting:  load.Starting,
		})
	}
	return cells
}

// otherPorts are those that something other than a slot's instance has.
func otherPorts(s *state.Snapshot, cell *model.Cell) map[int32]bool {
	used := map[int32]bool{}
	mark := func(ports []int32) {
		for _, port := range ports {
			used[port] = true
		}
	}
	for stray := range s.StraysOn(cell.Name) {
		//mutant:reuse-orphan-ports
		mark(stray.Ports)
	}
	for volume := range s.VolumesOn(cell.Name) {
		mark(slices.Collect(maps.Values(volume.Ports)))
	}
	for hold := range s.PortHoldsAt(cell.Ip) {
		mark(hold.Ports)
	}
	return used
}
