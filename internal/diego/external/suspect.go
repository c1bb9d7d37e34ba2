package external

import (
	"time"

	"github.com/belay-run/belay/internal/diego"
)

// CellTimeout is how long an external cell counts as present after a call.
const CellTimeout = 90 * time.Second

// CellStatus is what is known of an external cell.
type CellStatus int

// The statuses. A cell is unknown when the server has not yet listened for long enough to call it lost.
const (
	Unknown CellStatus = iota
	Present
	Lost
)

// StatusOf judges a cell by its last call, given since when the server has been able to take calls.
func StatusOf(lastCall, listeningSince, now time.Time) CellStatus {
	switch {
	case now.Sub(lastCall) < CellTimeout:
		return Present
	case listeningSince.IsZero() || now.Sub(listeningSince) < CellTimeout:
		return Unknown
	default:
		return Lost
	}
}

func (w World) cellIs(a *diego.ActualLRP, status CellStatus) bool {
	return onCell(a) && w.CellStatus(a.ActualLrpInstanceKey.GetCellId()) == status
}

// restoreSuspect makes a suspect whose cell is back ordinary again, in place of its replacement. A
// replacement on one of belay's cells goes ahead.
func (w World) restoreSuspect(s *diego.Slot) *diego.Slot {
	if w.Hold != NotHeld || !w.cellIs(s.Suspect, Present) {
		return s
	}
	return withSuspect(withOrdinary(s, withPresence(s.Suspect, diego.ActualLRP_ORDINARY)), nil)
}

// leaveLostCells keeps an instance on a lost cell as a suspect, since it may well still serve, and drops
// whatever else such a cell holds.
func (w World) leaveLostCells(s *diego.Slot) *diego.Slot {
	wanted := Wanted(w.Desired, s.Index)
	if w.cellIs(s.Evacuating, Lost) {
		s = withEvacuating(s, nil)
	}
	if !wanted && w.cellIs(s.Suspect, Lost) {
		s = withSuspect(s, nil)
	}
	switch {
	case !w.cellIs(s.Ordinary, Lost):
		return s
	case !wanted || s.Retired:
		return withOrdinary(s, nil)
	case s.Suspect != nil:
		return w.unclaim(s)
	default:
		return withOrdinary(withSuspect(s, withPresence(s.Ordinary, diego.ActualLRP_SUSPECT)), nil)
	}
}
