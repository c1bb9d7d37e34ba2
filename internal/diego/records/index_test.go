package records_test

import (
	"bytes"
	"flag"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/records"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line, parsed later, may give another.
	os.Exit(m.Run())
}

func TestTheIndexFollowsTheSlots(t *testing.T) {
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

		s := writer.Snapshot()
		want := map[string][]*diego.Slot{}
		for slot := range records.Slots.List(s, "") {
			for _, held := range []*diego.ActualLRP{slot.Ordinary, slot.Evacuating, slot.Suspect} {
				cell := held.GetActualLrpInstanceKey().GetCellId()
				if cell != "" && !slices.Contains(want[cell], slot) {
					want[cell] = append(want[cell], slot)
				}
			}
		}
		for _, cell := range cells {
			if got := slices.Collect(records.SlotsOn(s, cell)); !slices.Equal(got, want[cell]) {
				r.Fatalf("cell %s has %v, want %v", cell, got, want[cell])
			}
		}
		if got, want := records.Cells(s), slices.Sorted(maps.Keys(want)); !slices.Equal(got, want) {
			r.Fatalf("the cells are %v, want %v", got, want)
		}
		if got, want := len(slices.Collect(records.Listing(s))), s.Count(records.KindSlot); got != want {
			r.Fatalf("the listing has %d slots, want %d", got, want)
		}
	})
}

type idle struct{}

func (idle) Reset()                           {}
func (idle) Reconcile(tx *state.Tx) time.Time { return tx.Now.Add(time.Hour) }

func start(t *testing.T) (*state.Writer, state.Store) {
	db, err := sqlstore.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	writer, err := state.Open(t.Context(), db, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { writer.Run(t.Context(), idle{}) })
	t.Cleanup(func() {
		running.Wait()
		db.Close()
	})
	return writer, db
}

func do(t *testing.T, writer *state.Writer, command func(*state.Tx)) {
	t.Helper()
	err := writer.Do(t.Context(), func(tx *state.Tx) error {
		command(tx)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestRecordsAreStoredUnderTheirReleasedKeysAndLoadAgain(t *testing.T) {
	writer, store := start(t)
	onCell := &diego.ActualLRP{ActualLrpInstanceKey: &diego.ActualLRPInstanceKey{CellId: "a"}}
	want := map[state.Key]proto.Message{
		{Kind: 12, Name: "web"}:     &diego.DesiredLRP{ProcessGuid: "web"},
		{Kind: 13, Name: "web/b10"}: &diego.Slot{ProcessGuid: "web", Index: 10, Ordinary: onCell},
		{Kind: 14, Name: "apps"}:    &diego.Domain{Name: "apps"},
	}
	for _, record := range want {
		do(t, writer, func(tx *state.Tx) { tx.Put(record) })
	}

	rows := map[state.Key][]byte{}
	_, err := store.Take(t.Context(), func(row state.Row) error {
		rows[row.Key] = slices.Clone(row.Value)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for key, record := range want {
		if value, _ := proto.Marshal(record); !bytes.Equal(rows[key], value) {
			t.Errorf("%v is stored as %q, want %q", key, rows[key], value)
		}
	}

	next, err := state.Open(t.Context(), store, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	s := next.Snapshot()
	if records.Desired.Get(s, "web") == nil || records.Domains.Get(s, "apps") == nil {
		t.Error("the desired LRP or the domain was not loaded")
	}
	if got := slices.Collect(records.SlotsOn(s, "a")); len(got) != 1 || got[0] != records.Slot(s, "web", 10) {
		t.Errorf("the cell has %v", got)
	}
}
