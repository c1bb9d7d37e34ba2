// Package records has what Diego's API keeps in belay's state: it registers the kinds of record and their indices, and
// reads them from snapshots. A new kind of record for Diego is added here, and nowhere in the server.
//
// A program that loads a store must import this package, since a store with a kind that is not registered is refused.
package records

import (
	"iter"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/server/state"
)

// Kinds and names are stored, so neither may ever change. The next kind is [state.FirstExtensionKind].
const (
	KindDesired state.Kind = 12
	KindSlot    state.Kind = 13
	KindDomain  state.Kind = 14
)

var (
	// Desired has the desired LRPs, by process guid.
	Desired = state.Register(KindDesired, (*diego.DesiredLRP).GetProcessGuid)
	// Domains has the domains, by name.
	Domains = state.Register(KindDomain, (*diego.Domain).GetName)
	// Slots has the actual LRPs that are not on belay's cells.
	Slots = state.Register(KindSlot, slotName).WithQuickDiffer(slotsDiffer).WithMarshal((*diego.Slot).Marshal)
)

func slotName(slot *diego.Slot) string { return state.Numbered(slot.ProcessGuid, slot.Index) }

func slotsDiffer(a, b *diego.Slot) bool { return a.Ordinary.GetSince() != b.Ordinary.GetSince() }

// Slot finds the slot at an index, or returns nil.
func Slot(s *state.Snapshot, guid string, index int32) *diego.Slot {
	return Slots.Get(s, state.Numbered(guid, index))
}

// SlotsOf lists the slots of one process guid.
func SlotsOf(s *state.Snapshot, guid string) iter.Seq[*diego.Slot] {
	return func(yield func(*diego.Slot) bool) {
		for slot := range Slots.List(s, guid+"/") {
			// Another guid may go on after a slash.
			if slot.ProcessGuid == guid && !yield(slot) {
				return
			}
		}
	}
}
