package external

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

// Claim gives an unclaimed record to a cell. The holder's own claim turns running back to claimed.
func Claim(w World, s *diego.Slot, instance *diego.ActualLRPInstanceKey) Result {
	a := s.Ordinary
	switch {
	case Holds(s.Suspect, instance), Holds(a, instance) && a.State == Claimed:
		return Result{Slot: s}
	case a.GetState() != Unclaimed && !Holds(a, instance):
		return conflict(w, s, diego.Error_ActualLRPCannotBeClaimed)
	}
	a = w.unassign(a, Claimed)
	a.ActualLrpInstanceKey, a.PlacementError = instance, ""
	return Result{Slot: withOrdinary(s, a)}
}

// Start makes the ordinary record a running one, and ends the records that it replaces even if it is not
// routable. It needs no desired LRP, and takes over another cell's claim.
func Start(w World, s *diego.Slot, r Report) Result {
	switch a := s.Ordinary; {
	case Holds(s.Suspect, r.Instance):
		return Result{Slot: s}
	case w.Hold != NotHeld, a.GetState() == Crashed, a.GetState() == Running && !Holds(a, r.Instance):
		return conflict(w, s, diego.Error_ActualLRPCannotBeStarted)
	case a == nil:
		s = withOrdinary(s, r.fill(w.newRecord(r.Key, Running)))
	case a.ActualLrpKey.GetDomain() != r.Key.GetDomain():
		return refuse(s, diego.Error_ActualLRPCannotBeStarted, "is in another domain")
	case a.State != Running || !r.describes(a):
		s = withOrdinary(s, r.fill(w.next(a, Running)))
	}
	return Result{Slot: withSuspect(withEvacuating(s, nil), nil)}
}

func (r Report) fill(a *diego.ActualLRP) *diego.ActualLRP {
	a.ActualLrpInstanceKey = r.Instance
	a.ActualLrpNetInfo = r.NetInfo
	a.PlacementError = ""
	a.ActualLrpInternalRoutes, a.MetricTags = r.InternalRoutes, r.MetricTags
	a.Routable = new(r.Routable)
	a.AvailabilityZone = r.Zone
	return a
}

func (r Report) describes(a *diego.ActualLRP) bool {
	sameRoute := func(x, y *diego.ActualLRPInternalRoute) bool { return x.GetHostname() == y.GetHostname() }
	return a.GetRoutable() == r.Routable && a.AvailabilityZone == r.Zone && maps.Equal(a.MetricTags, r.MetricTags) &&
		slices.EqualFunc(a.ActualLrpInternalRoutes, r.InternalRoutes, sameRoute) &&
		proto.Equal(a.ActualLrpNetInfo, r.NetInfo)
}

// Fail notes why an unclaimed record could not be placed. As in Diego, a repeat moves the tag, and a missing
// record is no error.
func Fail(w World, s *diego.Slot, reason string) Result {
	switch {
	case s.Ordinary == nil && w.Hold == NotHeld:
		return Result{Slot: s}
	case s.Ordinary.GetState() != Unclaimed:
		return conflict(w, s, diego.Error_ActualLRPCannotBeFailed)
	}
	a := w.next(s.Ordinary, Unclaimed)
	a.PlacementError = model.CutReason(reason)
	return Result{Slot: withOrdinary(s, a)}
}

// Unplaced is Fail for belay's own auction, which may repeat itself any number of times.
func Unplaced(w World, s *diego.Slot, reason string) *diego.Slot {
	if s.Ordinary.GetPlacementError() == model.CutReason(reason) {
		return s
	}
	return Fail(w, s, reason).Slot
}

// Yield drops an unclaimed record whose index belay's cells are taking.
func Yield(s *diego.Slot) *diego.Slot {
	if s.Ordinary.GetState() != Unclaimed {
		return s
	}
	return withOrdinary(s, nil)
}

// Remove deletes the ordinary record. With a nil key, it does so whoever holds it.
func Remove(w World, s *diego.Slot, instance *diego.ActualLRPInstanceKey) Result {
	switch {
	case s.Ordinary == nil:
		return conflict(w, s, diego.Error_ActualLRPCannotBeRemoved)
	case instance != nil && !sameInstance(s.Ordinary.ActualLrpInstanceKey, instance):
		return notFound(s)
	}
	return Result{Slot: withOrdinary(s, nil)}
}

// Retire deletes an ordinary record that no cell holds. One that a cell holds is withdrawn from the streams
// and the routers, and its replacement waits until that cell removes it.
func Retire(s *diego.Slot) Result {
	switch {
	case s.Ordinary == nil:
		return notFound(s)
	case !onCell(s.Ordinary):
		s = withOrdinary(s, nil)
	case !s.Retired:
		s = copySlot(s)
		s.Retired = true
	}
	return Result{Slot: s}
}

// Undesire is what removing a desired LRP, or scaling it down, does to an index that it loses, however stale
// the domain: a record that no cell holds is deleted.
func Undesire(s *diego.Slot) *diego.Slot {
	if s.Ordinary == nil || onCell(s.Ordinary) {
		return s
	}
	return withOrdinary(s, nil)
}
