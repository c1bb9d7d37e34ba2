package sqlstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

func open(t *testing.T, path string) *SQLite {
	t.Helper()
	store, err := OpenSQLite(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func take(t *testing.T, store state.Store) (state.Head, map[string]string) {
	t.Helper()
	rows := map[string]string{}
	head, err := store.Take(t.Context(), func(row state.Row) error {
		rows[row.Name] = string(row.Value)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return head, rows
}

func batch(from state.Head, events string, rows ...state.Row) state.Batch {
	b := state.Batch{From: from, To: from, Rows: rows, Events: bytes.Fields([]byte(events))}
	b.To.Seq++
	b.To.EventSeq += uint64(len(b.Events))
	return b
}

func row(name string, value []byte) state.Row {
	return state.Row{Key: state.Key{Kind: state.KindApp, Name: name}, Value: value}
}

// onBoth runs a test on each database. Every call of reopen is a new writer's connection to the same one.
func onBoth(t *testing.T, test func(t *testing.T, reopen func() state.Store)) {
	t.Run("SQLite", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "odd ?#% name.db")
		test(t, func() state.Store { return open(t, path) })
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		url := pgtest.Start(t).URL
		var last *Postgres
		test(t, func() state.Store {
			if last != nil {
				must(t, last.Resign(t.Context()))
			}
			last = connect(t, url)
			campaign(t, last, time.Hour)
			return last
		})
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCommitsSurviveReopening(t *testing.T) {
	onBoth(t, func(t *testing.T, reopen func() state.Store) {
		store := reopen()
		head, _ := take(t, store)
		first := batch(head, "e1 e2", row("a", []byte("1")), row("b", []byte("2")), row("empty", []byte{}),
			row("", []byte("4")))
		second := batch(first.To, "e3 e4 e5", row("a", nil), row("b", []byte("3")))
		second.DropEventsThrough = 3
		third := batch(second.To, "")
		for _, b := range []state.Batch{first, second, third} {
			must(t, store.Commit(t.Context(), b))
		}

		store = reopen()
		got, rows := take(t, store)
		want := (state.Head{History: head.History, Epoch: 2, Seq: 3, EventSeq: 5})
		if got != want ||
			head.History == "" {
			t.Errorf("the head is %+v, want %+v", got, want)
		}
		if diff := cmp.Diff(map[string]string{"b": "3", "empty": "", "": "4"}, rows); diff != "" {
			t.Error(diff)
		}
		for after, want := range map[uint64]string{0: "e4 e5", 4: "e5", 5: ""} {
			events, err := store.Events(t.Context(), after, 10)
			if err != nil || string(bytes.Join(events, []byte(" "))) != want {
				t.Errorf("the events after %d are %q, %v", after, events, err)
			}
		}
	})
}

func TestCommitsAreSynced(t *testing.T) {
	const full = 2
	var synchronous int
	store := open(t, filepath.Join(t.TempDir(), "state.db"))
	err := store.writes.QueryRowContext(t.Context(), "PRAGMA synchronous").Scan(&synchronous)
	if err != nil || synchronous != full {
		t.Errorf("synchronous is %d, %v", synchronous, err)
	}
}

func TestAnOvertakenWriterStoresNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, reopen func() state.Store) {
		old := reopen()
		head, _ := take(t, old)
		kept := batch(head, "e1", row("a", []byte("1")))
		must(t, old.Commit(t.Context(), kept))
		take(t, reopen())

		late := batch(kept.To, "e2", row("a", nil), row("b", []byte("2")))
		late.DropEventsThrough = 1
		if err := old.Commit(t.Context(), late); !errors.Is(err, ErrOvertaken) {
			t.Errorf("got %v", err)
		}
		events, err := old.Events(t.Context(), 0, 10)
		head, rows := take(t, reopen())
		if head.Seq != 1 || !cmp.Equal(rows, map[string]string{"a": "1"}) ||
			len(events) != 1 || string(events[0]) != "e1" {
			t.Errorf("it left %+v, %v and %q, %v", head, rows, events, err)
		}
	})
}

func TestAFullDiskStoresNoPartOfACommit(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "state.db"))
	head, _ := take(t, store)
	if _, err := store.writes.ExecContext(t.Context(), "PRAGMA max_page_count = 20"); err != nil {
		t.Fatal(err)
	}
	err := store.Commit(t.Context(), batch(head, "e1", row("small", []byte("1")), row("large", make([]byte, 1<<20))))
	if err == nil || !strings.Contains(err.Error(), "full") {
		t.Errorf("got %v", err)
	}
	if head, rows := take(t, store); head.Seq != 0 || len(rows) != 0 {
		t.Errorf("it stored %+v and %d rows", head, len(rows))
	}
}

func TestAStoreThatCannotBeReadIsLeftAsItIs(t *testing.T) {
	newer, garbage := filepath.Join(t.TempDir(), "state.db"), filepath.Join(t.TempDir(), "state.db")
	store := open(t, newer)
	_, err := store.writes.ExecContext(t.Context(), "INSERT INTO migrations (version_id, is_applied) VALUES (99, 1)")
	must(t, errors.Join(err, store.Close()))
	must(t, os.WriteFile(garbage, bytes.Repeat([]byte("not a database "), 100), 0o600))
	for path, want := range map[string]string{newer: "format 99, from a newer belay", garbage: "not a database"} {
		before, _ := os.ReadFile(path)
		_, err := OpenSQLite(t.Context(), path)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q", err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s was changed", path)
		}
	}
}
