package external

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
)

// RemoveEvacuating deletes the caller's evacuating record.
func RemoveEvacuating(s *diego.Slot, instance *diego.ActualLRPInstanceKey) Answer {
	if !Holds(s.Evacuating, instance) {
		return notFound(s)
	}
	return Answer{Slot: withEvacuating(s, nil)}
}

// leave answers a cell whose instance does not run. Only an ordinary record has a next step.
func leave(s *diego.Slot, instance *diego.ActualLRPInstanceKey, ordinary func() *diego.Slot) Answer {
	switch {
	case Holds(s.Suspect, instance):
		return Answer{Slot: withSuspect(s, nil)}
	case Holds(s.Evacuating, instance):
		return Answer{Slot: withEvacuating(s, nil)}
	case Holds(s.Ordinary, instance):
		return Answer{Slot: ordinary()}
	default:
		return notFound(s)
	}
}

// EvacuateClaimed hands back an instance that a draining cell has not started.
func EvacuateClaimed(w World, s *diego.Slot, instance *diego.ActualLRPInstanceKey) Answer {
	return leave(s, instance, func() *diego.Slot { return w.unclaim(s) })
}

// EvacuateStopped removes an instance that has stopped on a draining cell.
func EvacuateStopped(s *diego.Slot, instance *diego.ActualLRPInstanceKey) Answer {
	return leave(s, instance, func() *diego.Slot { return withOrdinary(s, nil) })
}

// EvacuateCrashed counts a crash on a draining cell. As in Diego, only one with a back-off is announced.
func EvacuateCrashed(w World, s *diego.Slot, instance *diego.ActualLRPInstanceKey, reason string) Answer {
	return leave(s, instance, func() *diego.Slot {
		crashed := w.crash(s, reason)
		if crashed.Ordinary.State == Crashed {
			return announceCrash(crashed, instance)
		}
		return crashed
	})
}

func (w World) unclaim(s *diego.Slot) *diego.Slot {
	return withOrdinary(s, w.offCell(s.Ordinary, Unclaimed))
}

// EvacuateRunning tells a draining cell whether its running instance is still needed.
func EvacuateRunning(w World, s *diego.Slot, r Report) Answer {
	switch {
	case w.Desired == nil || w.needsNoStandIn(s, r.Instance):
		return Answer{Slot: RemoveEvacuating(s, r.Instance).Slot}
	case w.Desired.UpdateStrategy == diego.DesiredLRP_RECREATE:
		return w.stopFirst(s, r.Instance)
	case Holds(s.Suspect, r.Instance):
		return Answer{Slot: withSuspect(w.standIn(s, reportOf(s.Suspect)), nil), Keep: true}
	case Holds(s.Evacuating, r.Instance):
		return Answer{Slot: w.standIn(s, r), Keep: true}
	case Holds(s.Ordinary, r.Instance):
		return Answer{Slot: w.unclaim(w.standIn(s, reportOf(s.Ordinary))), Keep: true}
	case s.Evacuating != nil || w.Hold != NotHeld:
		return Answer{Slot: s}
	default:
		return Answer{Slot: w.standIn(s, r), Keep: true}
	}
}

// needsNoStandIn reports whether the index has no replacement, or one that is running or has crashed.
func (w World) needsNoStandIn(s *diego.Slot, caller *diego.ActualLRPInstanceKey) bool {
	if w.Hold != NotHeld {
		return w.Hold != HeldStarting
	}
	a := s.Ordinary
	return a == nil || a.State == Crashed || a.State == Running && !Holds(a, caller)
}

// stopFirst evacuates under the recreate strategy: one instance at a time, with no evacuating record.
func (w World) stopFirst(s *diego.Slot, instance *diego.ActualLRPInstanceKey) Answer {
	if Holds(s.Ordinary, instance) && !Holds(s.Evacuating, instance) && w.CountRunning() < int(w.Desired.Instances) {
		return Answer{Slot: s, Keep: true}
	}
	return Answer{Slot: EvacuateClaimed(w, s, instance).Slot}
}

// standIn makes the reported instance the evacuating one. That record is always running, even for an
// instance that was only claimed and so has no address.
func (w World) standIn(s *diego.Slot, r Report) *diego.Slot {
	was := s.Evacuating
	if was == nil {
		a := r.fill(w.newRecord(r.Key, Running))
		a.Presence = diego.ActualLRP_EVACUATING
		return withEvacuating(s, a)
	}
	if Holds(was, r.Instance) && proto.Equal(was.ActualLrpKey, r.Key) && proto.Equal(was.ActualLrpNetInfo, r.NetInfo) {
		return s
	}
	// Diego sets these two only when it makes the record.
	r.Routable, r.Zone = was.GetRoutable(), was.AvailabilityZone
	a := r.fill(w.next(was, Running))
	a.ActualLrpKey = r.Key
	return withEvacuating(s, a)
}

func reportOf(a *diego.ActualLRP) Report {
	return Report{
		Key:            a.ActualLrpKey,
		Instance:       a.ActualLrpInstanceKey,
		NetInfo:        a.ActualLrpNetInfo,
		InternalRoutes: a.ActualLrpInternalRoutes,
		MetricTags:     a.MetricTags,
		Routable:       a.GetRoutable(),
		Zone:           a.AvailabilityZone,
	}
}
