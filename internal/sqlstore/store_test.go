package sqlstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/state"
)

func open(t *testing.T, path string) *Store {
	t.Helper()
	store, err := OpenSQLite(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func take(t *testing.T, store *Store) (state.Head, map[string]string) {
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

func TestCommitsSurviveReopening(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	store := open(t, path)
	head, _ := take(t, store)
	first := batch(head, "e1 e2", row("a", []byte("1")), row("b", []byte("2")), row("empty", []byte{}))
	second := batch(first.To, "e3", row("a", nil), row("b", []byte("3")))
	second.DropEventsThrough = 1
	if err := errors.Join(store.Commit(t.Context(), first), store.Commit(t.Context(), second), store.Close()); err != nil {
		t.Fatal(err)
	}

	store = open(t, path)
	got, rows := take(t, store)
	if want := (state.Head{History: head.History, Epoch: 2, Seq: 2, EventSeq: 3}); got != want || head.History == "" {
		t.Errorf("the head is %+v, want %+v", got, want)
	}
	if diff := cmp.Diff(map[string]string{"b": "3", "empty": ""}, rows); diff != "" {
		t.Error(diff)
	}
	if events, err := store.Events(t.Context(), 0, 10); err != nil || string(bytes.Join(events, []byte(" "))) != "e2 e3" {
		t.Errorf("the events are %q, %v", events, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestCommitsAreSynced(t *testing.T) {
	const full = 2
	var synchronous int
	store := open(t, filepath.Join(t.TempDir(), "state.db"))
	if err := store.writes.QueryRowContext(t.Context(), "PRAGMA synchronous").Scan(&synchronous); err != nil || synchronous != full {
		t.Errorf("synchronous is %d, %v", synchronous, err)
	}
}

func TestAnOvertakenWriterStoresNothing(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "state.db"))
	old, _ := take(t, store)
	take(t, store)
	if err := store.Commit(t.Context(), batch(old, "e1", row("a", []byte("1")))); !errors.Is(err, ErrOvertaken) {
		t.Errorf("got %v", err)
	}
	if head, rows := take(t, store); head.Seq != 0 || len(rows) != 0 {
		t.Errorf("it stored %+v and %v", head, rows)
	}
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
	if err := errors.Join(err, store.Close(), os.WriteFile(garbage, bytes.Repeat([]byte("not a database "), 100), 0o600)); err != nil {
		t.Fatal(err)
	}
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
