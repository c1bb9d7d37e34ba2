package operations_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/machines"
)

func TestRepeatsJoinTheRunningOperation(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.MustApply(clustertest.Manifest("web", "serve", 2))
		first := clustertest.Must(w.Restart(w.Ctx, "web", nil, false))(w)
		again, one := clustertest.Must(w.Restart(w.Ctx, "web", nil, false))(w),
			clustertest.Must(w.Restart(w.Ctx, "web", new(int32(1)), false))(w)
		if again != first || one == first {
			t.Errorf("the operations are %d, %d and %d", first, again, one)
		}
	})
}

func TestAReceiptCountsRequestsInFlight(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		old := w.Web().Id
		restart := clustertest.Must(w.Restart(w.Ctx, "web", nil, false))(w)
		w.Settle("a")
		head := w.Snapshot().Head
		w.OK(w.Machines.Confirm(w.Ctx, w.Tokens["r"], "r", machines.Confirmation{
			Number:  1000,
			History: w.Snapshot().Term(),
			Applied: head.Seq,
			Busy:    []string{old},
		}))
		w.Expect(restart, "running", "in flight")
		w.Advance(2*time.Second, "a")
		if op := w.Snapshot().Operation(restart); op.Running() || op.Draining != 1 {
			t.Errorf("the operation is %v", op)
		}
	})
}
