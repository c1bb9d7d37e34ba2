package state_test

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/server/state"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line, parsed later, may give another.
	os.Exit(m.Run())
}

func TestTheGuestsIndexFollowsItsSlots(t *testing.T) {
	writer, _ := start(t)
	cells := []string{"a", "b", "c"}
	rapid.Check(t, func(r *rapid.T) {
		record := func() *diego.ActualLRP {
			if rapid.Bool().Draw(r, "absent") {
				return nil
			}
			cell := rapid.SampledFrom(append([]string{""}, cells...)).Draw(r, "cell")
			return &diego.ActualLRP{ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{CellId: cell}}
		}
		slot := &diego.Slot{
			ProcessGuid: "web",
			Index:       rapid.Int32Range(0, 1).Draw(r, "index"),
			Ordinary:    record(),
			Evacuating:  record(),
			Suspect:     record(),
		}
		if rapid.Bool().Draw(r, "stored") {
			do(t, writer, func(tx *state.Tx) { tx.Put(slot) })
		} else {
			do(t, writer, func(tx *state.Tx) { tx.Delete(slot) })
		}

		s, want := writer.Snapshot(), map[string][]*diego.Slot{}
		for slot := range s.GuestSlots() {
			for _, held := range []*diego.ActualLRP{slot.Ordinary, slot.Evacuating, slot.Suspect} {
				if cell := held.GetActualLrpInstanceKey().GetCellId(); cell != "" &&
					!slices.Contains(want[cell], slot) {
					want[cell] = append(want[cell], slot)
				}
			}
		}
		for _, cell := range cells {
			if got := slices.Collect(s.GuestSlotsOn(cell)); !slices.Equal(got, want[cell]) {
				r.Fatalf("cell %s has %v, want %v", cell, got, want[cell])
			}
		}
		if got, want := s.GuestCells(), slices.Sorted(maps.Keys(want)); !slices.Equal(got, want) {
			r.Fatalf("the cells are %v, want %v", got, want)
		}
		if got, want := len(slices.Collect(s.GuestListing())), s.Count(state.KindGuestSlot); got != want {
			r.Fatalf("the listing has %d slots, want %d", got, want)
		}
	})
}
