package external

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// crashResetAfter is how long a record must have been running, unchanged, for its crashes to be forgotten.
const crashResetAfter = 5 * time.Minute

var crashPolicy = &model.CrashPolicy{
	Immediate:  new(int32(2)),
	Backoff:    durationpb.New(30 * time.Second),
	MaxBackoff: durationpb.New(16 * time.Minute),
	GiveUp:     diego.MaxCrashes,
}

// Crash takes the ordinary record off its holder's cell, and counts the crash. A suspect is only deleted.
func Crash(w World, s *diego.Slot, instance *diego.ActualLRPInstanceKey, reason string) Result {
	switch {
	case Holds(s.Suspect, instance):
		return Result{Slot: withSuspect(s, nil)}
	case !Holds(s.Ordinary, instance):
		return conflict(w, s, diego.Error_ActualLRPCannotBeCrashed)
	}
	s = announceCrash(w.crash(s, reason), instance)
	if s.Ordinary.State == Unclaimed && w.Desired == nil {
		return refuse(s, diego.Error_ResourceNotFound, "has crashed, and has no desired LRP to start it again")
	}
	return Result{Slot: s}
}

func (w World) crash(s *diego.Slot, reason string) *diego.Slot {
	was := s.Ordinary
	a := w.unassign(was, Crashed)
	a.CrashCount = was.CrashCount + 1
	a.CrashReason = model.CutReason(reason)
	if was.State == Running && w.Now.Sub(time.Unix(0, was.Since)) > crashResetAfter {
		a.CrashCount = 1
	}
	if lifecycle.Backoff(crashPolicy, a.CrashCount) == 0 {
		a.State = Unclaimed
	}
	return withOrdinary(s, a)
}

func announceCrash(s *diego.Slot, instance *diego.ActualLRPInstanceKey) *diego.Slot {
	a := s.Ordinary
	s = copySlot(s)
	s.LastCrash = &diego.ActualLRPCrashedEvent{
		ActualLrpKey:         a.ActualLrpKey,
		ActualLrpInstanceKey: instance,
		CrashCount:           a.CrashCount,
		CrashReason:          a.CrashReason,
		Since:                a.Since,
	}
	return s
}

// restartAt is when a crashed record becomes unclaimed, or zero for never.
func (w World) restartAt(a *diego.ActualLRP) int64 {
	if a.GetState() != Crashed || w.Desired == nil || a.CrashCount >= crashPolicy.GiveUp {
		return 0
	}
	return a.Since + int64(lifecycle.Backoff(crashPolicy, a.CrashCount))
}

func (w World) endBackoff(s *diego.Slot) *diego.Slot {
	if at := w.restartAt(s.Ordinary); at != 0 && at <= w.Now.UnixNano() {
		return withOrdinary(s, w.unassign(s.Ordinary, Unclaimed))
	}
	return s
}
