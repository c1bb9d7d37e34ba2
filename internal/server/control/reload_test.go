package control_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

func TestAnInheritedTaskWaitsUntilNoCellHasRunIt(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		w.AddCell("b")
		for _, cell := range []string{"a", "b"} {
			clustertest.Must(w.Drain(w.Ctx, cell, false))(w)
		}
		ran, fresh := w.MustRunTask("ran", "", 0), w.MustRunTask("fresh", "", 0)
		earlier := w.Snapshot().Term()
		w.Stop()
		w.Start()
		clustertest.Must(w.Uncordon(w.Ctx, "a"))(w)
		w.OK(w.ReportRan(w.Ctx, w.Tokens["a"], "run", w.Snapshot().Term(), nil))
		w.OK(w.ReportRan(w.Ctx, w.Tokens["b"], "run", earlier, nil))
		expect := func(task *model.Task, want model.TaskState) {
			t.Helper()
			if now := w.Snapshot().Task(task.Id); now.State != want {
				t.Fatalf("got %v, want it %s", now, want.Word())
			}
		}
		expect(w.MustRunTask("new", "", 0), tasks.Running)
		expect(ran, tasks.Pending)
		expect(fresh, tasks.Pending)

		w.OK(w.ReportRan(w.Ctx, w.Tokens["b"], "run", w.Snapshot().Term(), []string{tasks.Key(ran)}))
		expect(ran, tasks.Completed)
		expect(fresh, tasks.Running)
	})
}

func TestAnInstanceThatWasPendingAtALoadStartsUnderANewID(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.MustApply(clustertest.Manifest("web", "serve", 1))
		pending := w.Web()
		w.Stop()
		w.Start()
		w.AddCell("a")
		if now := w.Web(); !now.Assigned() || now.Id == pending.Id {
			t.Errorf("%v became %v", pending, now)
		}
	})
}

func TestAnExitInTheFirstCommitHoldsItsPorts(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		w.Stop()
		writer := clustertest.Must(state.Open(w.Ctx, w.Store, slog.Default()))(w)
		w.Controller = control.New(writer, slog.Default(), control.Options{})
		var running sync.WaitGroup
		running.Go(func() { w.Report("a", lifecycle.Exited) })
		synctest.Wait()
		ctx, cancel := context.WithCancel(w.Ctx)
		running.Go(func() { w.Run(ctx) })
		w.Stop = func() {
			cancel()
			running.Wait()
		}
		synctest.Wait()
		if w.Snapshot().Count(state.KindPortHold) != 1 {
			t.Error("the port is free, though no router has dropped it")
		}
	})
}

func TestAQuietClusterWritesNothing(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		before := w.Snapshot()
		w.Advance(3*time.Minute, "a", "r")
		if w.Snapshot() != before {
			t.Errorf("the head moved from %v to %v", before.Head, w.Snapshot().Head)
		}
	})
}
