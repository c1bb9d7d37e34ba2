package control

import (
	"cmp"

	"github.com/belay-run/belay/internal/core/hold"
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/apps"
	"github.com/belay-run/belay/internal/server/state"
)

// pendingPlacement is one thing that needs a cell, and what to do with the answer.
type pendingPlacement struct {
	// app is empty for a task.
	app      string
	request  placement.Request
	placed   func(*model.Cell)
	unplaced func(reason string)
}

// auction gathers the items of one round.
type auction struct {
	*Controller
	tx      *state.Tx
	items   []pendingPlacement
	spreads map[string]placement.Spread
	ports   placement.PortPicker
}

// place holds one auction for all that these apps and tasks need.
func (c *Controller) place(tx *state.Tx, apps, tasks []string) {
	a := auction{Controller: c, tx: tx, spreads: map[string]placement.Spread{}}
	a.ports.State = tx.Snapshot
	for _, name := range apps {
		delete(c.queue.unplaced, name)
		if app := tx.App(name); app != nil && app.SetAside == "" {
			a.addAppIsolated(app)
		}
	}
	for _, id := range tasks {
		delete(c.queue.unplacedTasks, id)
		a.addTask(tx.Task(id))
	}
	if len(a.items) == 0 {
		return
	}

	requests := make([]placement.Request, len(a.items))
	for i, item := range a.items {
		requests[i] = item.request
	}
	for i, choice := range hold.PlaceUnlessHeld(tx.Snapshot, PlacementCells(tx.Snapshot), a.spreads, requests) {
		if item := a.items[i]; item.app == "" {
			item.resolve(tx, choice)
		} else {
			c.isolate(tx, item.app, func() { item.resolve(tx, choice) })
		}
	}
}

func (i pendingPlacement) resolve(tx *state.Tx, choice placement.Choice) {
	if choice.Cell == "" {
		i.unplaced(choice.Reason)
	} else {
		i.placed(tx.Cell(choice.Cell))
	}
}

// addAppIsolated adds an app's items, or none if its rules fail.
func (a *auction) addAppIsolated(app *model.App) {
	first := len(a.items)
	if !a.isolate(a.tx, app.Name, func() { a.addApp(app) }) {
		a.items = a.items[:first]
	}
	for i := first; i < len(a.items); i++ {
		a.items[i].app = app.Name
	}
}

func (a *auction) addApp(app *model.App) {
	first := len(a.items)
	needs := workload.Of(app).Needs(a.World(a.tx))
	for _, need := range needs {
		a.items = append(a.items, pendingPlacement{
			request: need.Request,
			placed:  func(cell *model.Cell) { a.reserve(app, need, cell) },
			unplaced: func(reason string) {
				a.queue.unplaced[app.Name] = true
				apps.PutSlot(a.tx, lifecycle.Unplaced(need.Slot, reason))
			},
		})
	}
	if app.Guest && a.tx.Count(state.KindCell) == 0 {
		a.queue.unplaced[app.Name] = true // External cells may take its slots, so this is no failure.
		return
	}
	if app.Guest {
		a.addGuestSlots(app)
	}
	if len(a.items) > first {
		a.spreads[app.Name] = workload.Spread(a.tx.Snapshot, app.Name, needs)
	}
}

// addGuestSlots adds the pending instances that are still in the guest's records. One that is placed becomes ours.
func (a *auction) addGuestSlots(app *model.App) {
	tx := a.tx
	for vacant := range a.guestSlots(tx.Snapshot, app) {
		index := vacant.Index
		pending := vacant.Current.GetState() == model.State_STATE_PENDING
		if !pending || index >= app.Instances || tx.Slot(app.Name, index).GetCurrent() != nil {
			continue
		}
		a.items = append(a.items, pendingPlacement{
			request: placement.ForInstance(app.Name, tx.Revision(app.Name, app.Revision).Spec),
			placed: func(cell *model.Cell) {
				a.Guest.Yield(tx, app.Name, index)
				w := a.World(tx).World
				stored := cmp.Or(tx.Slot(app.Name, index), &model.Slot{App: app.Name, Index: index})
				slot := lifecycle.Adopt(w, app, stored, vacant.Crashes)
				apps.PutSlot(tx, slot)
				a.reserve(app, lifecycle.NeedOf(w, slot), cell)
			},
			unplaced: func(reason string) {
				a.queue.unplaced[app.Name] = true
				a.Guest.Unplaced(tx, app.Name, index, reason)
			},
		})
	}
}

// reserve gives an instance its room and its ports on the cell that was chosen for it.
func (a *auction) reserve(app *model.App, need lifecycle.Need, cell *model.Cell) {
	ports := a.ports.Pick(cell, need.Ports, need.Slot.Current.Id)
	room := lifecycle.Room{Cell: cell, Ports: ports, Resources: need.Resources}
	apps.PutPlan(a.tx, app, workload.Of(app).Place(a.World(a.tx), need.Slot, room))
}

// PlacementCells describes each cell and its free room, for placement.
func PlacementCells(s *state.Snapshot) []placement.Cell {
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
