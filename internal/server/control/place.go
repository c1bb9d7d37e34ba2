package control

import (
	"cmp"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/workload"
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
	ports   placement.PortPicker
}

// place holds one auction for all that these apps and tasks need.
func (c *Controller) place(tx *state.Tx, apps, tasks []string) {
	a := auction{Controller: c, tx: tx, spreads: map[string]placement.Spread{}}
	a.ports.State = tx.Snapshot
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
	first := len(a.lots)
	if !a.guard(a.tx, app.Name, func() { a.addApp(app) }) {
		a.lots = a.lots[:first]
	}
	for i := first; i < len(a.lots); i++ {
		a.lots[i].app = app.Name
	}
}

func (a *auction) addApp(app *model.App) {
	tx, w, first := a.tx, a.world(a.tx), len(a.lots)
	rules := workload.Of(app)
	reserve := func(need workload.Need, cell *model.Cell) {
		ports := a.ports.Pick(cell, need.Request.Ports, need.Slot.Current.Id)
		store(tx, app, rules.Place(w, need, lifecycle.Room{
			Cell:      cell,
			Ports:     ports,
			Resources: need.Request.Resources,
		}))
	}
	needs := rules.Needs(w)
	for _, need := range needs {
		a.lots = append(a.lots, lot{
			request: need.Request,
			placed:  func(cell *model.Cell) { reserve(need, cell) },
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
				stored := cmp.Or(tx.Slot(app.Name, index), &model.Slot{App: app.Name, Index: index})
				slot := lifecycle.Adopt(w.World, app, stored, vacant.Crashes)
				putSlot(tx, slot)
				reserve(workload.NeedOf(tx.Snapshot, slot), cell)
			},
			unplaced: func(reason string) {
				a.agenda.unplaced[app.Name] = true
				a.options.Guest.Unplaced(tx, app.Name, index, reason)
			},
		})
	}
	if len(a.lots) > first {
		a.spreads[app.Name] = rules.Spread(w, needs)
	}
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
