package control_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/clustertest"
)

func TestATaskRunsOnceWithItsAppsSettings(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		web := clustertest.Manifest("web", "serve", 0)
		web.Spec.Env, web.Spec.Dir = map[string]string{"A": "app", "B": "app"}, "/srv"
		w.MustApply(web)
		task := w.MustRunTask("one", "web", 0)
		spec := w.Snapshot().Run("a", task.Run).GetSpec()
		if spec.GetDir() != "/srv" || spec.Env["A"] != "app" || spec.Env["B"] != "own" {
			t.Fatalf("its run has %v", spec)
		}
		w.Exit(task, 3)
		w.Exit(task, 0)
		task = w.MustRunTask("one", "web", 0)
		if !task.Failed || task.GetExitCode() != 3 || w.Snapshot().Load("a").Tasks != 0 {
			t.Errorf("after a repeat it is %v", task)
		}
		w.Stop()
		time.Sleep(24 * time.Hour)
		w.Start()
		w.Settle("a")
		if task := w.Snapshot().Task("one"); task != nil {
			t.Errorf("a day later it is %v", task)
		}
	})
}

func TestACompiledKindHasNoTasks(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		db, mq := clustertest.Manifest("db", "member", 0), clustertest.Manifest("mq", "member", 0)
		db.Spec.Stateful, mq.Spec.Stateful = new(model.Stateful), &model.Stateful{Origin: "Queue"}
		w.MustApply(db, mq)
		w.MustRunTask("one", "db", 0)
		w.Refused(w.RunTask(w.Ctx, "two", "mq", &model.Spec{Command: mq.Spec.Command}), refusal.CodeConflict,
			"use `belay exec mq/0`")
	})
}

func TestACancelledTaskHoldsItsRoomUntilItsExit(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		first, second := w.MustRunTask("first", "", 1<<30), w.MustRunTask("second", "", 1<<30)
		w.OK(w.CancelTask(w.Ctx, "first"))
		if !w.Snapshot().Run("a", first.Run).GetReleased() || w.Snapshot().Task("second").State != tasks.Pending ||
			second.Problem == "" {
			t.Fatalf("the run is %v, and the second task %v",
				w.Snapshot().Run("a", first.Run), w.Snapshot().Task("second"))
		}
		w.Exit(first, 0)
		first, second = w.Snapshot().Task("first"), w.Snapshot().Task("second")
		if !first.Failed || second.State != tasks.Running {
			t.Errorf("they are %v and %v", first, second)
		}
		w.Refused(w.CancelTask(w.Ctx, "first"), refusal.CodeConflict, "already ended")
	})
}

func TestATaskOnALostCellFailsAndIsNotRunAgain(t *testing.T) {
	for name, lose := range map[string]func(*clustertest.World){
		"silent": func(w *clustertest.World) { w.Advance(11*time.Second, "b") },
		"forgotten": func(w *clustertest.World) {
			w.Advance(4*time.Second, "b")
			clustertest.Must(w.Forget(w.Ctx, "a"))(w)
		},
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(w *clustertest.World) {
				w.AddCell("a")
				w.MustRunTask("one", "", 0)
				w.AddCell("b")
				lose(w)
				if task := w.Snapshot().Task("one"); !task.Failed || len(slices.Collect(w.Snapshot().RunsOn("b"))) > 0 {
					t.Errorf("it is %v", task)
				}
			})
		})
	}
}
