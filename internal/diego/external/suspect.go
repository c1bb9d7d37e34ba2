package external

import (
	"time"

	"github.com/belay-run/belay/internal/diego"
)

// Silence is how long a foreign cell counts as present after a call.
const Silence = 90 * time.Second

// Standing is what is known of a foreign cell.
type Standing int

// The standings. A cell is unheard when the server has not yet listened for long enough to call it lost.
const (
	Unheard Standing = iota
	Present
	Lost
)

// StandingOf judges a cell by its last call, given since when the server has been able to take calls.
func StandingOf(heard, able, now time.Time) Standing {
	switch {
	case now.Sub(heard) < Silence:
		return Present
	case able.IsZero() || now.Sub(able) < Silence:
		return Unheard
	default:
		return Lost
	}
}

func (w World) stands(a *diego.ActualLRP, standing Standing) bool {
	return onCell(a) && w.Standing(a.ActualLrpInstanceKey.GetCellId()) == standing
}

// restoreSuspect makes a suspect whose cell is back ordinary again, in place of its replacement. A
// replacement on one of belay's cells goes ahead.
func (w World) restoreSuspect(s *diego.Slot) *diego.Slot {
	if w.Hold != NotHeld || !w.stands(s.Suspect, Present) {
		return s
	}
	return withSuspect(withOrdinary(s, as(s.Suspect, diego.ActualLRP_ORDINARY)), nil)
}

// leaveLostCells keeps an instance on a lost cell as a suspect, since it may well still serve, and drops
// whatever else such a cell holds.
func (w World) leaveLostCells(s *diego.Slot) *diego.Slot {
	wanted := Wanted(w.Desired, s.Index)
	if w.stands(s.Evacuating, Lost) {
		s = withEvacuating(s, nil)
	}
	if !wanted && w.stands(s.Suspect, Lost) {
		s = withSuspect(s, nil)
	}
	switch {
	case !w.stands(s.Ordinary, Lost):
		return s
	case !wanted || s.Retired:
		return withOrdinary(s, nil)
	case s.Suspect != nil:
		return w.unclaim(s)
	default:
		return withOrdinary(withSuspect(s, as(s.Ordinary, diego.ActualLRP_SUSPECT)), nil)
	}
}
