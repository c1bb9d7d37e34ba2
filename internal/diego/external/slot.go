// Package external holds Diego's rules for the actual LRPs that are not on belay's cells: those that wait for
// a cell, and those on cells that only call the BBS API.
//
// It is pure. Each function takes a stored slot, which is never nil, and returns a changed copy that shares
// its unchanged records, or the very same slot if nothing changes. The caller follows each call with
// [Converge]. No rule gives a slot an ordinary record while belay's cells hold its index.
//
// It imports only packages diego, model and lifecycle.
package external

import (
	"fmt"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/diego"
)

// The states of an actual LRP.
const (
	Unclaimed = "UNCLAIMED"
	Claimed   = "CLAIMED"
	Running   = "RUNNING"
	Crashed   = "CRASHED"
)

// Hold says whether belay's cells have an index, and how far its instance has come there.
type Hold int

// The holds. HeldNative covers every index of an app that did not come through the BBS API.
const (
	NotHeld Hold = iota
	HeldStarting
	HeldCrashed
	HeldRunning
	HeldNative
)

// World is all that the rules know besides the slot.
type World struct {
	Now   time.Time
	NewID func() string
	// Desired is the slot's desired LRP, or nil.
	Desired *diego.DesiredLRP
	Hold    Hold

	Fresh      func(domain string) bool
	CellStatus func(cell string) CellStatus
	// CountRunning counts the ordinary running instances of the desired LRP, on any cell.
	CountRunning func() int
}

// Result is the outcome of a call. The slot may have changed even if there is an error.
type Result struct {
	Slot *diego.Slot
	// Keep tells an evacuating cell to keep its container.
	Keep  bool
	Error *diego.Error
}

// Report is what a cell says of an instance that runs.
type Report struct {
	Key            *diego.ActualLRPKey
	Instance       *diego.ActualLRPInstanceKey
	NetInfo        *diego.ActualLRPNetInfo
	InternalRoutes []*diego.ActualLRPInternalRoute
	MetricTags     map[string]string
	Routable       bool
	Zone           string
}

// Empty reports whether a slot has no reason to be stored.
func Empty(s *diego.Slot) bool { return hasNoRecords(s) && s.LastCrash == nil }

func hasNoRecords(s *diego.Slot) bool {
	return s.Ordinary == nil && s.Evacuating == nil && s.Suspect == nil
}

// Wanted reports whether a desired LRP, which may be nil, asks for an index.
func Wanted(desired *diego.DesiredLRP, index int32) bool {
	return index >= 0 && index < desired.GetInstances()
}

// Holds reports whether a record, which may be nil, is that of the instance with this key.
func Holds(a *diego.ActualLRP, key *diego.ActualLRPInstanceKey) bool {
	return onCell(a) && sameInstance(a.ActualLrpInstanceKey, key)
}

func sameInstance(a, b *diego.ActualLRPInstanceKey) bool {
	return a.GetInstanceGuid() == b.GetInstanceGuid() && a.GetCellId() == b.GetCellId()
}

func onCell(a *diego.ActualLRP) bool { return a.GetState() == Claimed || a.GetState() == Running }

func refuse(s *diego.Slot, kind diego.Error_Type, why string) Result {
	return Result{
		Slot:  s,
		Error: &diego.Error{Type: kind, Message: fmt.Sprintf("index %d of %q %s", s.Index, s.ProcessGuid, why)},
	}
}

func notFound(s *diego.Slot) Result {
	return refuse(s, diego.Error_ResourceNotFound, "has no such actual LRP")
}

// conflict refuses a call, and says what keeps it from the ordinary record.
func conflict(w World, s *diego.Slot, kind diego.Error_Type) Result {
	switch a := s.Ordinary; {
	case w.Hold != NotHeld:
		return refuse(s, kind, "is run by belay's own cells; retire it to have it replaced")
	case a == nil:
		return notFound(s)
	case onCell(a):
		return refuse(s, kind, fmt.Sprintf("is %s as instance %q on cell %q",
			strings.ToLower(a.State), a.ActualLrpInstanceKey.GetInstanceGuid(), a.ActualLrpInstanceKey.GetCellId()))
	default:
		return refuse(s, kind, "is "+strings.ToLower(a.State))
	}
}

func copySlot(s *diego.Slot) *diego.Slot {
	return &diego.Slot{
		ProcessGuid: s.ProcessGuid, Index: s.Index, Ordinary: s.Ordinary, Evacuating: s.Evacuating, Suspect: s.Suspect,
		Retired: s.Retired, LastCrash: s.LastCrash, Due: s.Due, ExtraIn: s.ExtraIn,
	}
}

// withOrdinary also ends a retirement, since a record that changes is announced again.
func withOrdinary(s *diego.Slot, a *diego.ActualLRP) *diego.Slot {
	s = copySlot(s)
	s.Ordinary, s.Retired = a, false
	return s
}

func withEvacuating(s *diego.Slot, a *diego.ActualLRP) *diego.Slot {
	if s.Evacuating != a {
		s = copySlot(s)
		s.Evacuating = a
	}
	return s
}

func withSuspect(s *diego.Slot, a *diego.ActualLRP) *diego.Slot {
	if s.Suspect != a {
		s = copySlot(s)
		s.Suspect = a
	}
	return s
}

func (w World) newRecord(key *diego.ActualLRPKey, state string) *diego.ActualLRP {
	return &diego.ActualLRP{
		ActualLrpKey:         key,
		ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{},
		ActualLrpNetInfo:     &diego.ActualLRPNetInfo{},
		State:                state,
		Since:                w.Now.UnixNano(),
		ModificationTag:      &diego.ModificationTag{Epoch: w.NewID()},
		Routable:             new(false),
	}
}

// withPresence returns a shallow copy of a record, with this presence.
func withPresence(a *diego.ActualLRP, presence diego.ActualLRP_Presence) *diego.ActualLRP {
	return &diego.ActualLRP{
		ActualLrpKey:            a.ActualLrpKey,
		ActualLrpInstanceKey:    a.ActualLrpInstanceKey,
		ActualLrpNetInfo:        a.ActualLrpNetInfo,
		CrashCount:              a.CrashCount,
		CrashReason:             a.CrashReason,
		State:                   a.State,
		PlacementError:          a.PlacementError,
		Since:                   a.Since,
		ModificationTag:         a.ModificationTag,
		Presence:                presence,
		ActualLrpInternalRoutes: a.ActualLrpInternalRoutes,
		MetricTags:              a.MetricTags,
		Routable:                a.Routable,
		AvailabilityZone:        a.AvailabilityZone,
	}
}

// next returns a record's next version, in this state.
func (w World) next(a *diego.ActualLRP, state string) *diego.ActualLRP {
	a = withPresence(a, a.Presence)
	a.State = state
	a.Since = w.Now.UnixNano()
	a.ModificationTag = &diego.ModificationTag{
		Epoch: a.ModificationTag.GetEpoch(),
		Index: a.ModificationTag.GetIndex() + 1,
	}
	return a
}

// unassign returns a record's next version, which no cell holds.
func (w World) unassign(a *diego.ActualLRP, state string) *diego.ActualLRP {
	a = w.next(a, state)
	a.ActualLrpInstanceKey = &diego.ActualLRPInstanceKey{}
	a.ActualLrpNetInfo = &diego.ActualLRPNetInfo{}
	return a
}
