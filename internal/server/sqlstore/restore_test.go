package sqlstore

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

type restorable interface {
	state.Store
	Image(ctx context.Context) (state.Image, error)
	Restore(ctx context.Context, image state.Image, replace bool) error
}

// restorableOnBoth runs a test on a new store of each kind, which no server holds until lead is called.
func restorableOnBoth(t *testing.T, test func(t *testing.T, store restorable, lead func())) {
	t.Run("SQLite", func(t *testing.T) { test(t, open(t, filepath.Join(t.TempDir(), "state.db")), func() {}) })
	t.Run("PostgreSQL", func(t *testing.T) {
		p := connect(t, pgtest.Start(t).URL)
		test(t, p, func() { campaign(t, p, time.Hour) })
	})
}

func imageOf(t *testing.T, store restorable) state.Image {
	t.Helper()
	image, err := store.Image(t.Context())
	must(t, err)
	slices.SortFunc(image.Rows, func(a, b state.Row) int { return strings.Compare(a.Name, b.Name) })
	return image
}

func sample(key string, names ...string) state.Image {
	image := state.Image{
		KeyID:  key,
		Head:   state.Head{History: "old", Epoch: 4, Seq: 70, EventSeq: 12},
		Events: [][]byte{[]byte("e11"), []byte("e12")},
	}
	for _, name := range names {
		image.Rows = append(image.Rows, row(name, []byte("of "+name)))
	}
	return image
}

func TestARestoredStoreGoesOnFromTheImageUnderANewHistory(t *testing.T) {
	restorableOnBoth(t, func(t *testing.T, store restorable, lead func()) {
		histories := map[string]bool{"old": true, imageOf(t, store).Head.History: true}
		for i, want := range []state.Image{sample("one", "gone"), sample("two", "", "a\x00b", "\xff")} {
			must(t, store.Restore(t.Context(), want, i > 0))
			got := imageOf(t, store)
			if histories[got.Head.History] {
				t.Errorf("the history %q is not new", got.Head.History)
			}
			histories[got.Head.History] = true
			want.Head.History = got.Head.History
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		}

		lead()
		head, _ := take(t, store)
		must(t, store.Commit(t.Context(), batch(head, "e13")))
		events, err := store.Events(t.Context(), 11, 10)
		if err != nil || !cmp.Equal(events, [][]byte{[]byte("e12"), []byte("e13")}) {
			t.Errorf("the events after 11 are %q, %v", events, err)
		}
	})
}

func TestARestoreThatIsRefusedOrFailsChangesNothing(t *testing.T) {
	restorableOnBoth(t, func(t *testing.T, store restorable, _ func()) {
		must(t, store.Restore(t.Context(), sample("one", "kept"), false))
		before := imageOf(t, store)
		if err := store.Restore(t.Context(), sample("two", "new"), false); !errors.Is(err, ErrOccupied) {
			t.Errorf("without replace it gave %v", err)
		}
		failing := sample("two", "new")
		failing.Events[1] = nil // The last thing that is written breaks a constraint.
		if err := store.Restore(t.Context(), failing, true); err == nil {
			t.Error("an event without a value was stored")
		}
		if diff := cmp.Diff(before, imageOf(t, store)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestARestoreWaitsForTheLeaseAndShutsOutItsLastHolder(t *testing.T) {
	url := pgtest.Start(t).URL
	server, restorer := connect(t, url), connect(t, url)
	campaign(t, server, time.Hour)
	head, _ := take(t, server)
	image := imageOf(t, server)
	err := restorer.Restore(t.Context(), image, true)
	if leased, ok := errors.AsType[*LeasedError](err); !ok || leased.Address != "at "+server.holder {
		t.Errorf("under a lease it gave %v", err)
	}
	campaign(t, server, 0)
	must(t, restorer.Restore(t.Context(), image, true))
	if err := server.Commit(t.Context(), batch(head, "e1")); !errors.Is(err, ErrOvertaken) {
		t.Errorf("the old leader's commit gave %v", err)
	}
}

func TestAnImageIsOfOneCommit(t *testing.T) {
	restorableOnBoth(t, func(t *testing.T, store restorable, lead func()) {
		lead()
		head, _ := take(t, store)
		commit := func() error {
			n := strconv.FormatUint(head.Seq+1, 10)
			next := batch(head, n, row("n", []byte(n)))
			next.DropEventsThrough, head = head.EventSeq, next.To
			return store.Commit(context.WithoutCancel(t.Context()), next)
		}
		must(t, commit())
		ctx, stop := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		defer writer.Wait()
		defer stop()
		writer.Go(func() {
			defer stop()
			for range 200 {
				if err := commit(); err != nil {
					t.Error(err)
					return
				}
			}
		})
		for more := true; more; more = ctx.Err() == nil {
			image := imageOf(t, store)
			n := []byte(strconv.FormatUint(image.Head.Seq, 10))
			if !cmp.Equal(image.Rows, []state.Row{row("n", n)}) || !cmp.Equal(image.Events, [][]byte{n}) {
				t.Fatalf("the image of commit %s has %v and %q", n, image.Rows, image.Events)
			}
		}
	})
}
