package external

import (
	"cmp"
	"time"

	"github.com/belay-run/belay/internal/diego"
)

// keepLastCrash is how long a slot that has nothing but its last crash stays stored.
const keepLastCrash = time.Second

// Converge brings a slot in line with the world. Its result needs no second pass until the desired LRP, the
// hold or a cell's status changes, Due has come, or the domain in ExtraIn turns fresh.
func Converge(w World, s *diego.Slot) *diego.Slot {
	if w.Hold != NotHeld && s.Ordinary != nil {
		s = withOrdinary(s, nil)
	}
	if w.Hold == HeldRunning || w.Hold == HeldNative {
		s = withSuspect(withEvacuating(s, nil), nil)
	}
	s = w.restoreSuspect(s)
	s = w.leaveLostCells(s)
	s = w.endBackoff(s)

	if domain := w.extraIn(s); domain != "" && w.Fresh(domain) {
		s = Retire(s).Slot
	}
	if s.Ordinary == nil && w.Hold == NotHeld && Wanted(w.Desired, s.Index) {
		key := &diego.ActualLRPKey{ProcessGuid: s.ProcessGuid, Index: s.Index, Domain: w.Desired.Domain}
		s = withOrdinary(s, w.newRecord(key, Unclaimed))
	}
	return w.schedule(s)
}

// extraIn is the domain that must be fresh for the ordinary record to be retired, if it is not wanted.
func (w World) extraIn(s *diego.Slot) string {
	if s.Ordinary == nil || s.Retired || Wanted(w.Desired, s.Index) {
		return ""
	}
	return cmp.Or(w.Desired.GetDomain(), s.Ordinary.ActualLrpKey.GetDomain())
}

func (w World) schedule(s *diego.Slot) *diego.Slot {
	due := w.restartAt(s.Ordinary)
	extraIn := w.extraIn(s)
	crash := s.LastCrash
	if hasNoRecords(s) && crash != nil {
		// Events are derived from what a commit stores, so a crash must outlast its own commit.
		if crash.Since == w.Now.UnixNano() {
			due = crash.Since + int64(keepLastCrash)
		} else {
			crash = nil
		}
	}
	if due != s.Due || extraIn != s.ExtraIn || crash != s.LastCrash {
		s = copySlot(s)
		s.Due, s.ExtraIn, s.LastCrash = due, extraIn, crash
	}
	return s
}
