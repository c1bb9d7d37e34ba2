package external

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/diego"
)

// RemoveEvacuating deletes the caller's evacuating record.
func RemoveEvacuating(s *diego.Slot, instance *diego.ActualLRPInstanceKey) Result {
	if !Holds(s.Evacuating, instance) {
		return notFound(s)
	}
	return Result{Slot: withEvacuating(s, nil)}
}

// endOnCell answers a draining cell whose instance does not run. A suspect or evacuating record is deleted, and
// ordinary says what becomes of an ordinary one.
func endOnCell(s *diego.Slot, instance *diego.ActualLRPInstanceKey, ordinary func() *diego.Slot) Result {
	switch {
	case Holds(s.Suspect, instance):
		return Result{Slot: withSuspect(s, nil)}
	case Holds(s.Evacuating, instance):
		return Result{Slot: withEvacuating(s, nil)}
	case Holds(s.Ordinary, instance):
		return Result{Slot: ordinary()}
	default:
		return notFound(s)
	}
}

// EvacuateClaimed hands back an instance that a draining cell has not started.
func EvacuateClaimed(w World, s *diego.Slot, instance *diego.ActualLRPInstanceKey) Result {
	return endOnCell(s, instance, func() *diego.Slot { return w.unclaim(s) })
}

// EvacuateStopped removes an instance that has stopped on a draining cell.
func EvacuateStopped(s *diego.Slot, instance *diego.ActualLRPInstanceKey) Result {
	return endOnCell(s, instance, func() *diego.Slot { return withOrdinary(s, nil) })
}

// EvacuateCrashed counts a crash on a draining cell. As in Diego, only one with a back-off is announced.
func EvacuateCrashed(w World, s *diego.Slot, instance *diego.ActualLRPInstanceKey, reason string) Result {
	return endOnCell(s, instance, func() *diego.Slot {
		crashed := w.crash(s, reason)
		if crashed.Ordinary.State == Crashed {
			return announceCrash(crashed, instance)
		}
		return crashed
	})
}

func (w World) unclaim(s *diego.Slot) *diego.Slot {
	return withOrdinary(s, w.unassign(s.Ordinary, Unclaimed))
}

// EvacuateRunning tells a draining cell whether its running instance is still needed.
func EvacuateRunning(w World, s *diego.Slot, r Report) Result {
	switch {
	case w.Desired == nil || w.needsNoEvacuating(s, r.Instance):
		return Result{Slot: RemoveEvacuating(s, r.Instance).Slot}
	case w.Desired.UpdateStrategy == diego.DesiredLRP_RECREATE:
		return w.evacuateWithRecreate(s, r.Instance)
	case Holds(s.Suspect, r.Instance):
		return Result{Slot: withSuspect(w.setEvacuating(s, reportOf(s.Suspect)), nil), Keep: true}
	case Holds(s.Evacuating, r.Instance):
		return Result{Slot: w.setEvacuating(s, r), Keep: true}
	case Holds(s.Ordinary, r.Instance):
		return Result{Slot: w.unclaim(w.setEvacuating(s, reportOf(s.Ordinary))), Keep: true}
	case s.Evacuating != nil || w.Hold != NotHeld:
		return Result{Slot: s}
	default:
		return Result{Slot: w.setEvacuating(s, r), Keep: true}
	}
}

// needsNoEvacuating reports whether the index has no replacement, or one that is running or has crashed.
func (w World) needsNoEvacuating(s *diego.Slot, caller *diego.ActualLRPInstanceKey) bool {
	if w.Hold != NotHeld {
		return w.Hold != HeldStarting
	}
	a := s.Ordinary
	return a == nil || a.State == Crashed || a.State == Running && !Holds(a, caller)
}

// evacuateWithRecreate evacuates under the recreate strategy: one instance at a time, with no evacuating record.
func (w World) evacuateWithRecreate(s *diego.Slot, instance *diego.ActualLRPInstanceKey) Result {
	if Holds(s.Ordinary, instance) && !Holds(s.Evacuating, instance) && w.CountRunning() < int(w.Desired.Instances) {
		return Result{Slot: s, Keep: true}
	}
	return Result{Slot: EvacuateClaimed(w, s, instance).Slot}
}

// setEvacuating makes the reported instance the evacuating one. That record is always running, even for an
// instance that was only claimed and so has no address.
func (w World) setEvacuating(s *diego.Slot, r Report) *diego.Slot {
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
	r.Routable = was.GetRoutable()
	r.Zone = was.AvailabilityZone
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
