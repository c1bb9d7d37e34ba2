package state_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// replica is a store that can be copied at any commit.
type replica struct {
	head   state.Head
	rows   map[state.Key][]byte
	events [][]byte
}

func newReplica() *replica {
	return &replica{head: state.Head{History: "first"}, rows: map[state.Key][]byte{}}
}

func (r *replica) copy() replica { return replica{r.head, maps.Clone(r.rows), slices.Clone(r.events)} }

func (r *replica) Take(_ context.Context, each func(state.Row) error) (head state.Head, err error) {
	for key, value := range r.rows {
		err = errors.Join(err, each(state.Row{Key: key, Value: value}))
	}
	r.head.Epoch++
	return r.head, err
}

func (r *replica) Commit(_ context.Context, batch state.Batch) error {
	if batch.From != r.head {
		return errors.New("the head is elsewhere")
	}
	for _, row := range batch.Rows {
		r.rows[row.Key] = row.Value
	}
	r.head = batch.To
	r.events = append(r.events, batch.Events...)
	return nil
}

func (r *replica) Events(_ context.Context, after uint64, _ int) ([][]byte, error) {
	return r.events[min(int(after), len(r.events)):], nil
}

func lead(t *testing.T, store state.Store) (writer *state.Writer, stop func()) {
	writer, err := state.Open(t.Context(), store, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { writer.Run(ctx, idle{}) })
	return writer, func() {
		cancel()
		running.Wait()
	}
}

func emit(t *testing.T, writer *state.Writer) *state.Snapshot {
	do(t, writer, func(tx *state.Tx) { tx.Emit(&model.Event{Type: "something"}) })
	return writer.Snapshot()
}

func TestASnapshotFollowsOnlyWhatLedToIt(t *testing.T) {
	for name, c := range map[string]struct {
		between     func(store *replica, behind replica)
		early, late bool
	}{
		"an election":      {between: func(*replica, replica) {}, early: true, late: true},
		"a lossy failover": {between: func(store *replica, behind replica) { *store = behind }, early: true},
		"a restore": {between: func(store *replica, behind replica) {
			*store = behind
			store.head.History = "restored"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			store := newReplica()
			writer, stop := lead(t, store)
			early := emit(t, writer)
			behind := store.copy()
			late := emit(t, writer)
			stop()
			writer, stop = lead(t, store)
			next := emit(t, writer)
			stop()

			c.between(store, behind)
			writer, stop = lead(t, store)
			defer stop()
			for range 5 { // Every number is in use again.
				emit(t, writer)
			}
			now := writer.Snapshot()
			for seen, want := range map[*state.Snapshot]bool{early: c.early, late: c.late, next: c.late, now: true} {
				commit := now.Follows(seen.Position())
				event := now.FollowsEvent(seen.Term(), seen.Head.EventSeq)
				if commit != want || event != want {
					t.Errorf("of %+v it has the commit: %t, and the event: %t", seen.Head, commit, event)
				}
			}
		})
	}
}

func TestTheTimelineIsBounded(t *testing.T) {
	store := newReplica()
	var all []*state.Snapshot
	for range 1001 {
		writer, err := state.Open(t.Context(), store, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, writer.Snapshot())
	}
	if now := all[1000]; now.Follows(all[0].Position()) || !now.Follows(all[1].Position()) {
		t.Error("it does not keep exactly the last 1,000 terms")
	}
}

func TestAnIdleWriterFindsThatItsStoreHasGoneBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newReplica()
		writer, stop := lead(t, store)
		defer stop()
		emit(t, writer)
		behind := store.copy()
		do(t, writer, func(tx *state.Tx) { tx.Put(&model.App{Name: "lost"}) })
		last := emit(t, writer)
		*store = behind
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		writer.KeepChecking(ctx)

		update := writer.Since(last)
		events, err := writer.Events(t.Context(), update.Snapshot, new(uint64(1)))
		announced := err == nil && len(events) == 1 && events[0].Type == "store.rewound"
		if !update.Resync || update.Snapshot.App("lost") != nil || !announced {
			t.Errorf("after the reload: %+v, and the events %v, %v", update, events, err)
		}
	})
}
