package bbs

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/external"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	checkCellsEvery = time.Second
	pruneEvery      = time.Minute
)

// Guest keeps the BBS API's records in step with belay's own and with the clock. It implements control.Guest.
type Guest struct {
	log      *slog.Logger
	liveness liveness

	// These belong to the writer's goroutine.
	lost          map[string]bool
	nextCellCheck time.Time
	nextPrune     time.Time
}

// NewGuest makes the guest of one controller.
func NewGuest(log *slog.Logger) *Guest {
	return &Guest{log: log, liveness: liveness{lastCall: map[string]time.Time{}}}
}

// Reset implements control.Guest.
func (g *Guest) Reset() {
	g.lost = nil
	g.nextCellCheck = time.Time{}
	g.liveness.reset()
}

// Reconcile implements control.Guest. The API's own commands have already converged what they touched.
func (g *Guest) Reconcile(tx *state.Tx, changes []state.Change, listeningSince time.Time) {
	g.liveness.setListeningSince(listeningSince)
	inUse := tx.Count(records.KindDesired)+tx.Count(records.KindSlot) > 0
	for _, change := range changes {
		switch change.Kind {
		case state.KindSlot:
			before, after := state.Records[*model.Slot](change)
			if inUse && holdOf(before) != holdOf(after) {
				slot := cmp.Or(before, after)
				g.converge(tx, slotAt(tx.Snapshot, slot.App, slot.Index))
			}
		case state.KindApp:
			if before, after := state.Records[*model.App](change); native(after) && !native(before) {
				g.converge(tx, slices.Collect(records.SlotsOf(tx.Snapshot, after.Name))...)
			}
		default:
		}
	}
	g.converge(tx, slices.Collect(records.SlotsDue(tx.Snapshot, tx.Now))...)

	if !tx.Now.Before(g.nextCellCheck) {
		g.nextCellCheck = tx.Now.Add(checkCellsEvery)
		g.checkCells(tx)
	}
	if !tx.Now.Before(g.nextPrune) {
		g.nextPrune = tx.Now.Add(pruneEvery)
		g.liveness.prune(tx.Now)
		pruneDomains(tx)
	}
}

// checkCells converges the slots and tasks of each external cell that has returned or been lost since the last check.
func (g *Guest) checkCells(tx *state.Tx) {
	for _, cell := range g.liveness.takeReturned() {
		g.converge(tx, slices.Collect(records.SlotsOn(tx.Snapshot, cell))...)
	}
	lost := map[string]bool{}
	for _, cell := range records.Cells(tx.Snapshot) {
		if g.liveness.status(cell, tx.Now) != external.Lost {
			continue
		}
		lost[cell] = true
		if g.lost[cell] {
			continue
		}
		g.log.Warn("an external cell is lost", "cell", cell, "silence", external.CellTimeout)
		g.converge(tx, slices.Collect(records.SlotsOn(tx.Snapshot, cell))...)
		for _, task := range slices.Collect(records.TasksOn(tx.Snapshot, cell)) {
			if failed, err := tasks.Abandon(task, tx.Now); err == nil {
				tx.Put(failed)
			}
		}
	}
	g.lost = lost
}

// Unplaced implements control.Guest.
func (g *Guest) Unplaced(tx *state.Tx, app string, index int32, reason string) {
	slot := slotAt(tx.Snapshot, app, index)
	put(tx, slot, external.Unplaced(g.world(tx.Snapshot, tx.Now, slot), slot, reason))
}

// Yield implements control.Guest. The slot converges once belay's own has appeared.
func (g *Guest) Yield(tx *state.Tx, app string, index int32) {
	slot := slotAt(tx.Snapshot, app, index)
	put(tx, slot, external.Yield(slot))
}

func (g *Guest) converge(tx *state.Tx, slots ...*diego.Slot) {
	for _, slot := range slots {
		put(tx, slot, external.Converge(g.world(tx.Snapshot, tx.Now, slot), slot))
	}
}

func put(tx *state.Tx, before, after *diego.Slot) {
	switch {
	case after == before:
	case external.Empty(after):
		tx.Delete(after)
	default:
		tx.Put(after)
	}
}

// slotAt returns the stored slot, or an empty one.
func slotAt(s *state.Snapshot, guid string, index int32) *diego.Slot {
	if slot := records.Slot(s, guid, index); slot != nil {
		return slot
	}
	return &diego.Slot{ProcessGuid: guid, Index: index}
}

func (g *Guest) world(s *state.Snapshot, now time.Time, slot *diego.Slot) external.World {
	guid := slot.ProcessGuid
	w := external.World{
		Now: now, NewID: newEpoch, Desired: records.Desired.Get(s, guid), Hold: holdOf(s.Slot(guid, slot.Index)),
		Fresh:        func(domain string) bool { return fresh(records.Domains.Get(s, domain), now) },
		CellStatus:   func(cell string) external.CellStatus { return g.liveness.status(cell, now) },
		CountRunning: func() int { return countRunning(s, guid) },
	}
	if w.Desired == nil && native(s.App(guid)) {
		w.Hold = external.HeldNative
	}
	return w
}

func newEpoch() string { return strings.ToLower(rand.Text()) }

func native(app *model.App) bool { return app != nil && !app.Guest }

func holdOf(slot *model.Slot) external.Hold {
	switch current := slot.GetCurrent(); {
	case current == nil:
		return external.NotHeld
	// An outgoing or a suspect instance has run too.
	case current.State == model.State_STATE_RUNNING || slot.Outgoing != nil || slot.Suspect != nil:
		return external.HeldRunning
	case current.State == model.State_STATE_CRASHED:
		return external.HeldCrashed
	default:
		return external.HeldStarting
	}
}

func countRunning(s *state.Snapshot, guid string) int {
	n := 0
	for slot := range records.SlotsOf(s, guid) {
		if slot.Ordinary.GetState() == external.Running {
			n++
		}
	}
	for slot := range s.Slots(guid) {
		if slot.Current.GetState() == model.State_STATE_RUNNING {
			n++
		}
	}
	return n
}
