package commands_test

import (
	"testing"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
)

func TestDrainWaitsForRoomAndSurvivesARestart(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		drain := clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
		w.Expect(drain, "running", "fits nowhere: 1 cell is draining or drained; the old instance keeps serving")
		w.Stop()
		w.Start()
		w.AddCell("b")
		w.Settle("b", "r")
		w.Expect(drain, "running", "stopping on a")
		w.Settle("a", "r")
		w.Expect(drain, "succeeded", "")

		rejoin := clustertest.Offer("127.0.0.1")
		rejoin.Run = "later"
		w.OK(w.Join(w.Tokens["a"], rejoin))
		if !w.Snapshot().Cell("a").Cordoned {
			t.Error("joining again uncordoned it")
		}
	})
}

func TestDrainAsksBeforeDowntime(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		single := clustertest.Manifest("single", "serve", 1)
		single.Spec.Strategy = model.Strategy_STRATEGY_RECREATE
		w.MustApply(single)
		w.Settle("a")
		w.AddCell("b")
		_, err := w.Drain(w.Ctx, "a", false)
		w.Refused(err, refusal.CodeConflict, "--allow-downtime")
		drain := clustertest.Must(w.Drain(w.Ctx, "a", true))(w)
		w.Settle("a")
		w.Expect(drain, "running", "starting on b")
		w.Settle("b")
		w.Expect(drain, "succeeded", "")
	})
}

func TestUncordonWaitsToHearFromTheCell(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		w.Settle("a")
		clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
		uncordon := clustertest.Must(w.Uncordon(w.Ctx, "a"))(w)
		w.Expect(uncordon, "running", "cell a has yet to be heard from")
		w.Settle("a")
		w.Expect(uncordon, "succeeded", "")
	})
}

func TestADrainWaitsForTasks(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		task := w.MustRunTask("one", "", 0)
		drain := clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
		w.Expect(drain, "running", "tasks have yet to end: one")
		w.Exit(task, 0)
		w.Expect(drain, "succeeded", "")
		task = w.Snapshot().Task("one")
		if task.Failed || task.Result != "result" {
			t.Errorf("it is %v", task)
		}
	})
}
