package machines_test

import (
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/server/clustertest"
)

func TestSilenceCountsOnlyWhileTheServerCouldListen(t *testing.T) {
	for name, outage := range map[string]func(*clustertest.World){
		"a restart": func(w *clustertest.World) {
			w.Stop()
			time.Sleep(time.Hour)
			w.Start()
		},
		"a store that is slow with a large commit": func(w *clustertest.World) {
			w.Store.Delay.Store(int64(2700 * time.Millisecond))
			w.MustApply(clustertest.Manifest("large", "serve", 5000))
		},
		"a stuck commit": func(w *clustertest.World) {
			w.Store.Delay.Store(int64(time.Hour))
			w.MustApply(clustertest.Manifest("other", "serve", 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(w *clustertest.World) {
				clustertest.Serving(w)
				w.Advance(9 * time.Second)
				outage(w)
				w.Advance(9 * time.Second)
				if w.Snapshot().Cell("a").Lost {
					t.Fatal("the cell is lost too soon")
				}
				w.Advance(2 * time.Second)
				if !w.Snapshot().Cell("a").Lost || w.Snapshot().Slot("web", 0).Suspect == nil {
					t.Fatal("the cell is not lost")
				}
				w.Advance(18 * time.Second)
				if w.Snapshot().Router("r").LostAt != 0 {
					t.Fatal("the router is lost too soon")
				}
				w.Advance(2 * time.Second)
				if w.Snapshot().Router("r").LostAt == 0 {
					t.Fatal("the router is not lost")
				}
			})
		})
	}
}

func TestTheWorkOfALargeCommitOnlyInterruptsSilence(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		var work atomic.Int64
		w.Stop()
		w.Options.NewID = func() string {
			time.Sleep(time.Duration(work.Swap(0)))
			return strings.ToLower(rand.Text()[:12])
		}
		w.Start()
		clustertest.Serving(w)
		w.Advance(8 * time.Second)
		work.Store(int64(2700 * time.Millisecond))
		w.MustApply(clustertest.Manifest("large", "serve", 5000))
		synctest.Wait()
		if w.Snapshot().Cell("a").Lost {
			t.Fatal("the time of the commit counted as silence")
		}
		w.Advance(2 * time.Second)
		if !w.Snapshot().Cell("a").Lost {
			t.Fatal("the silence before the commit did not count")
		}
	})
}
