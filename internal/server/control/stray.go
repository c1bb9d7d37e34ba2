package control

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Holding is what a cell knows of a process that it runs, for a server that has no record of it.
type Holding struct {
	// Assigned is a position at which the cell was given it.
	Assigned state.Position
	Task     string
	Ports    []int32
	Memory   int64
}

// observeStray takes in a report on a process that no slot or task has. If it was assigned in a commit that
// the store has, a later one removed it on purpose. Otherwise commits were lost, and it is kept.
func observeStray(tx *state.Tx, cell *model.Cell, o Observation) {
	stray := tx.Stray(cell.Name, o.Report.Instance)
	ended := o.Report.Condition == lifecycle.Exited || o.Report.Condition == lifecycle.Interrupted ||
		o.Report.Condition == lifecycle.PortTaken
	switch {
	case stray != nil && ended:
		removeStray(tx, cell, stray, "it has ended")
	case stray == nil && !ended && o.Holding != nil:
		stray = &model.Stray{
			Id: o.Report.Instance, Cell: cell.Name, App: o.App, Index: o.Index, Pid: o.Report.PID,
			Task: o.Holding.Task, Ports: o.Holding.Ports, Memory: o.Holding.Memory, UnroutedAt: tx.TermBegan(),
		}
		message := "the store has no record of it; it is kept, with no route, until `belay prune`"
		//mutant:lost-process-is-removed
		if tx.Follows(o.Holding.Assigned) {
			stray.Unwanted, message = true, "its record was removed, so it is stopped"
		}
		for hold := range tx.PortHoldsAt(cell.Ip) {
			if hold.Instance == stray.Id {
				stray.UnroutedAt = max(stray.UnroutedAt, hold.UnroutedAt)
			}
		}
		tx.Put(stray)
		tx.Emit(strayEvent("unknown.found", stray, message))
	}
}

func strayEvent(kind string, stray *model.Stray, message string) *model.Event {
	event := &model.Event{Type: kind, Cell: stray.Cell, Task: stray.Task, Message: message}
	if stray.Task == "" {
		event.App, event.Instance = stray.App, &model.EventInstance{Id: stray.Id, Index: stray.Index}
	}
	return event
}

// removeStray leaves a hold on its ports, which goes once no router may have them.
func removeStray(tx *state.Tx, cell *model.Cell, stray *model.Stray, reason string) {
	tx.Delete(stray)
	tx.Emit(strayEvent("unknown.removed", stray, reason))
	if len(stray.Ports) > 0 {
		tx.Put(&model.PortHold{
			Ip:         cell.Ip,
			App:        stray.App,
			Instance:   stray.Id,
			Ports:      stray.Ports,
			UnroutedAt: stray.UnroutedAt,
		})
	}
}

func unwant(tx *state.Tx, stray *model.Stray) *model.Stray {
	if !stray.Unwanted {
		stray = proto.CloneOf(stray)
		stray.Unwanted = true
		tx.Put(stray)
	}
	return stray
}

// Prune stops the strays on a cell, or with the empty name on all. If there are none it returns zero.
func (c *Controller) Prune(ctx context.Context, cell string) (uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) (uint64, error) {
		strays := tx.Strays()
		if cell != "" {
			if _, err := lookup.Cell(tx.Snapshot, cell); err != nil {
				return 0, err
			}
			strays = tx.StraysOn(cell)
		}
		all := slices.Collect(strays)
		for _, stray := range all {
			unwant(tx, stray)
		}
		if len(all) == 0 {
			return 0, nil
		}
		return operations.BeginOrJoin(tx, &model.Operation{Kind: operations.Prune, Cell: cell}), nil
	})
}

// tendStrays releases those that are due. There are none but after lost commits, so each commit looks at all.
func (c *Controller) tendStrays(tx *state.Tx) {
	if tx.Count(state.KindStray) == 0 {
		return
	}
	w, draining, dropped := c.world(tx), set{}, c.agenda.dropped
	c.agenda.dropped = map[string]time.Time{}
	for op := range tx.RunningOperations() {
		draining[op.Cell] = draining[op.Cell] || op.Kind == operations.Drain
	}
	for _, stray := range slices.Collect(tx.Strays()) {
		// A drain lets a task run to its end.
		if draining[stray.Cell] && stray.Task == "" {
			stray = unwant(tx, stray)
		}
		var due bool
		due, c.agenda.dropped[stray.Id] = lifecycle.OrphanStopAllowed(w.World, stray, dropped[stray.Id])
		if due && !stray.Released {
			stray = proto.CloneOf(stray)
			stray.Released = true
			tx.Put(stray)
			tx.Emit(strayEvent("unknown.released", stray, ""))
		}
	}
}
