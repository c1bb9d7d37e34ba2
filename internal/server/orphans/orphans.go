// Package orphans owns the records of processes that a cell runs although no slot or task has them, as after a
// restore. Users see them as unknown instances, and the store as a Stray.
//
// An orphan gets no requests and keeps its ports. It runs until a prune or a drain, unless the store has removed its
// record on purpose.
package orphans

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// Process is what a cell knows of a process that it runs, for a server that has no record of it.
type Process struct {
	// Assigned is a position at which the cell was given it.
	Assigned state.Position
	Task     string
	Ports    []int32
	Memory   int64
}

// Observe takes in a report on a process that no slot or task has. If it was assigned in a commit that
// the store has, a later one removed it on purpose. Otherwise commits were lost, and it is kept.
func Observe(tx *state.Tx, cell *model.Cell, app string, index int32, report lifecycle.Report, process *Process) {
	orphan := tx.Orphan(cell.Name, report.Instance)
	ended := report.Condition == lifecycle.Exited || report.Condition == lifecycle.Interrupted ||
		report.Condition == lifecycle.PortTaken
	switch {
	case orphan != nil && ended:
		Remove(tx, cell, orphan, "it has ended")
	case orphan == nil && !ended && process != nil:
		orphan = &model.Stray{
			Id:         report.Instance,
			Cell:       cell.Name,
			App:        app,
			Index:      index,
			Pid:        report.PID,
			Task:       process.Task,
			Ports:      process.Ports,
			Memory:     process.Memory,
			UnroutedAt: tx.TermBegan(),
		}
		message := "the store has no record of it; it is kept, with no route, until `belay prune`"
		//mutant:lost-process-is-removed
		if tx.Follows(process.Assigned) {
			orphan.Unwanted = true
			message = "its record was removed, so it is stopped"
		}
		for hold := range tx.PortHoldsAt(cell.Ip) {
			if hold.Instance == orphan.Id {
				orphan.UnroutedAt = max(orphan.UnroutedAt, hold.UnroutedAt)
			}
		}
		tx.Put(orphan)
		tx.Emit(eventOf("unknown.found", orphan, message))
	}
}

func eventOf(kind string, orphan *model.Stray, message string) *model.Event {
	event := &model.Event{Type: kind, Cell: orphan.Cell, Task: orphan.Task, Message: message}
	if orphan.Task == "" {
		event.App, event.Instance = orphan.App, &model.EventInstance{Id: orphan.Id, Index: orphan.Index}
	}
	return event
}

// Remove removes an orphan's record. Its ports stay held until no router may have them.
func Remove(tx *state.Tx, cell *model.Cell, orphan *model.Stray, reason string) {
	tx.Delete(orphan)
	tx.Emit(eventOf("unknown.removed", orphan, reason))
	if len(orphan.Ports) > 0 {
		tx.Put(&model.PortHold{
			Ip:         cell.Ip,
			App:        orphan.App,
			Instance:   orphan.Id,
			Ports:      orphan.Ports,
			UnroutedAt: orphan.UnroutedAt,
		})
	}
}

// MarkUnwanted has an orphan stopped once no router sends it requests.
func MarkUnwanted(tx *state.Tx, orphan *model.Stray) *model.Stray {
	if !orphan.Unwanted {
		orphan = proto.CloneOf(orphan)
		orphan.Unwanted = true
		tx.Put(orphan)
	}
	return orphan
}

// Reconcile allows those to stop that are due. It returns since when no router has had each orphan, to be passed to
// the next call.
func Reconcile(tx *state.Tx, w lifecycle.World, unrouted map[string]time.Time) (next map[string]time.Time) {
	next = map[string]time.Time{}
	draining := map[string]bool{}
	for op := range tx.RunningOperations() {
		draining[op.Cell] = draining[op.Cell] || op.Kind == operations.Drain
	}
	for _, orphan := range slices.Collect(tx.Orphans()) {
		// A drain lets a task run to its end.
		if draining[orphan.Cell] && orphan.Task == "" {
			orphan = MarkUnwanted(tx, orphan)
		}
		var due bool
		due, next[orphan.Id] = lifecycle.OrphanStopAllowed(w, orphan, unrouted[orphan.Id])
		if due && !orphan.Released {
			orphan = proto.CloneOf(orphan)
			orphan.Released = true
			tx.Put(orphan)
			tx.Emit(eventOf("unknown.released", orphan, ""))
		}
	}
	return next
}
