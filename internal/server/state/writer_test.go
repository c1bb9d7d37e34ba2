package state_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

type idle struct{}

func (idle) Reset()                           {}
func (idle) Reconcile(tx *state.Tx) time.Time { return tx.Now.Add(time.Hour) }

// flakyStore is a real store whose next commit can lose its answer.
type flakyStore struct {
	state.Store
	loseAnswer atomic.Bool
}

func (s *flakyStore) Commit(ctx context.Context, batch state.Batch) error {
	err := s.Store.Commit(ctx, batch)
	if s.loseAnswer.Swap(false) {
		return errors.New("the connection broke")
	}
	return err
}

func start(t *testing.T) (*state.Writer, *flakyStore) {
	db, err := sqlstore.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	store := &flakyStore{Store: db}
	writer, err := state.Open(t.Context(), store, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { writer.Run(t.Context(), idle{}) })
	t.Cleanup(func() {
		running.Wait()
		db.Close()
	})
	return writer, store
}

func do(t *testing.T, writer *state.Writer, command func(*state.Tx)) {
	t.Helper()
	err := writer.Do(t.Context(), func(tx *state.Tx) error {
		command(tx)
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

func slotOn(cell string, index int32) *model.Slot {
	return &model.Slot{
		App:     "web",
		Index:   index,
		Current: &model.Instance{Id: fmt.Sprint(index), Cell: cell, Memory: 10, Ports: []int32{1}},
	}
}

func TestACommandThatFailsLeavesNothing(t *testing.T) {
	writer, _ := start(t)
	do(t, writer, func(tx *state.Tx) { tx.Put(slotOn("a", 0)) })
	before := writer.Snapshot().Head
	for _, fail := range []func() error{
		func() error { return errors.New("refused") }, func() error { panic("a bug") },
	} {
		err := writer.Do(t.Context(), func(tx *state.Tx) error {
			tx.Put(slotOn("b", 0))
			tx.Put(slotOn("b", 1))
			tx.Emit(&model.Event{Type: "lost"})
			return fail()
		})
		if err == nil {
			t.Error("it did not fail")
		}
	}
	do(t, writer, func(tx *state.Tx) {
		if tx.Slot("web", 0).Current.Cell != "a" || tx.Slot("web", 1) != nil || tx.Load("a").Memory != 10 ||
			tx.Load("b") != (state.Load{}) {
			t.Error("its writes are still in the overlay")
		}
	})
	if after := writer.Snapshot().Head; after != before {
		t.Errorf("the head moved from %+v to %+v", before, after)
	}
}

func TestWritesThatChangeNothingCommitNothing(t *testing.T) {
	writer, _ := start(t)
	do(t, writer, func(tx *state.Tx) { tx.Put(slotOn("a", 0)) })
	before := writer.Snapshot()
	do(t, writer, func(tx *state.Tx) {
		tx.Put(slotOn("b", 0))
		tx.Put(slotOn("a", 0))
		tx.Delete(slotOn("a", 7))
	})
	if writer.Snapshot() != before {
		t.Error("there was a commit")
	}
}

func TestSnapshotsNeverChangeAndListInOrder(t *testing.T) {
	writer, _ := start(t)
	do(t, writer, func(tx *state.Tx) {
		for _, index := range []int32{100, 9, 10, 0} {
			tx.Put(slotOn("a", index))
		}
		tx.Put(&model.Slot{App: "web-2", Current: &model.Instance{Cell: "a2"}})
	})
	old := writer.Snapshot()
	do(t, writer, func(tx *state.Tx) {
		tx.Delete(slotOn("a", 9))
		tx.Put(slotOn("b", 10))
	})

	indices := func(slots []*model.Slot) (all []int32) {
		for _, slot := range slots {
			all = append(all, slot.Index)
		}
		return all
	}
	for _, got := range [][]*model.Slot{slices.Collect(old.Slots("web")), slices.Collect(old.SlotsOn("a"))} {
		if !slices.Equal(indices(got), []int32{0, 9, 10, 100}) {
			t.Errorf("the old snapshot has %v", indices(got))
		}
	}
	now := writer.Snapshot()
	got := indices(slices.Collect(now.SlotsOn("a")))
	wantLoad := state.Load{Resources: model.Resources{Memory: 20}, Instances: 2, Ports: 2}
	if !slices.Equal(got, []int32{0, 100}) || now.Load("a") != wantLoad {
		t.Errorf("the new snapshot has %v and %+v", got, now.Load("a"))
	}
}

func TestWatchersSeeEveryChangeOnceInCommitOrder(t *testing.T) {
	const writers, each = 8, 50
	writer, _ := start(t)
	last := writer.Snapshot()
	var group sync.WaitGroup
	defer group.Wait()
	for range writers {
		group.Go(func() {
			for range each {
				do(t, writer, func(tx *state.Tx) {
					n := tx.App("counter").GetInstances() + 1
					tx.Put(&model.App{Name: "counter", Instances: n})
					tx.Emit(&model.Event{Revision: n})
				})
			}
		})
	}

	var count int32
	var cursor uint64
	for count < writers*each {
		update := writer.Since(last)
		for change := range update.Changes() {
			before, after := state.Records[*model.App](change)
			if before.GetInstances() != count {
				t.Fatalf("after %d came a change from %d", count, before.GetInstances())
			}
			count = after.Instances
		}
		for cursor < update.Snapshot.Head.EventSeq {
			events, err := writer.Events(t.Context(), update.Snapshot, &cursor)
			if err != nil {
				t.Fatal(err)
			}
			for _, event := range events {
				cursor++
				if event.Seq != cursor || uint64(event.Revision) != cursor {
					t.Fatalf("event %d is %v", cursor, event)
				}
			}
		}
		last = update.Snapshot
		if update.Resync || uint64(count) != cursor {
			t.Fatalf("at %d changes and %d events, resync is %t", count, cursor, update.Resync)
		}
		if count < writers*each {
			<-update.Outdated
		}
	}
}

func TestAWatcherThatFallsTooFarBehindIsTold(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes more than the log keeps")
	}
	writer, _ := start(t)
	slow := writer.Snapshot()
	do(t, writer, func(tx *state.Tx) {
		for i := range int32(state.KeptEvents + 5) {
			tx.Put(&model.Revision{App: "web", Number: i})
			tx.Emit(&model.Event{})
		}
	})
	update := writer.Since(slow)
	if !update.Resync {
		t.Error("it was not told to resync")
	}
	for cursor, wantGap := range map[uint64]bool{
		0:                    true,
		4:                    true,
		5:                    false,
		state.KeptEvents + 5: false,
		state.KeptEvents + 6: true,
	} {
		_, err := writer.Events(t.Context(), update.Snapshot, &cursor)
		if _, gap := errors.AsType[*state.GapError](err); gap != wantGap {
			t.Errorf("from %d: %v", cursor, err)
		}
	}
	if events, err := writer.Events(t.Context(), update.Snapshot, nil); err != nil || events[0].Seq != 6 {
		t.Errorf("with no cursor: %v", err)
	}
}

func TestACommitOfUnknownOutcomeIsFoundByReloading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer, store := start(t)
		last := writer.Snapshot()
		put := func(name string) error {
			return writer.Do(t.Context(), func(tx *state.Tx) error {
				tx.Put(&model.App{Name: name})
				return nil
			})
		}

		store.loseAnswer.Store(true)
		err, ok := errors.AsType[*state.UnavailableError](put("first"))
		if !ok || !err.Uncertain || writer.Snapshot() != last {
			t.Fatalf("the lost commit gave %v", err)
		}
		if err, ok := errors.AsType[*state.UnavailableError](put("second")); !ok || err.Uncertain {
			t.Fatalf("a command before the reload gave %v", err)
		}
		<-writer.Since(last).Outdated
		update := writer.Since(last)
		if !update.Resync || update.Snapshot.App("first") == nil || update.Snapshot.App("second") != nil {
			t.Errorf("after the reload: %+v", update)
		}
		if err := put("third"); err != nil {
			t.Error(err)
		}
	})
}
