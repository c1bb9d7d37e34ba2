package control_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/control"
)

func (w *world) runTask(id, app string, memory int64) *model.Task {
	w.t.Helper()
	w.ok(w.RunTask(w.ctx, id, app, &model.Spec{
		Command: &model.Command{Shell: "work"},
		Env:     map[string]string{"B": "own"},
		Memory:  memory,
	}))
	return w.now().Task(id)
}

func (w *world) exit(task *model.Task, code int32) {
	w.calls++
	w.ok(w.ReportCell(w.ctx, w.machines[task.Cell], "run", w.calls, []control.Observation{{
		Report: lifecycle.Report{Instance: task.Run, Condition: lifecycle.Exited, ExitCode: &code, Reason: "it exited"},
		Result: []byte("result"),
	}}, nil))
}

func TestATaskRunsOnceInItsAppsSurroundings(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		web := manifest("web", "serve", 0)
		web.Spec.Env, web.Spec.Dir = map[string]string{"A": "app", "B": "app"}, "/srv"
		w.apply(web)
		task := w.runTask("one", "web", 0)
		spec := w.now().Run("a", task.Run).GetSpec()
		if spec.GetDir() != "/srv" || spec.Env["A"] != "app" || spec.Env["B"] != "own" {
			t.Fatalf("its run has %v", spec)
		}
		w.exit(task, 3)
		w.exit(task, 0)
		task = w.runTask("one", "web", 0)
		if !task.Failed || task.GetExitCode() != 3 || w.now().Load("a").Tasks != 0 {
			t.Errorf("after a repeat it is %v", task)
		}
		w.stop()
		time.Sleep(24 * time.Hour)
		w.start()
		w.hear("a")
		if task := w.now().Task("one"); task != nil {
			t.Errorf("a day later it is %v", task)
		}
	})
}

func TestACompiledKindHasNoTasks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		db, mq := manifest("db", "member", 0), manifest("mq", "member", 0)
		db.Spec.Stateful, mq.Spec.Stateful = new(model.Stateful), &model.Stateful{Origin: "Queue"}
		w.apply(db, mq)
		w.runTask("one", "db", 0)
		w.refused(w.RunTask(w.ctx, "two", "mq", &model.Spec{Command: mq.Spec.Command}), refusal.CodeConflict,
			"use `belay exec mq/0`")
	})
}

func TestACancelledTaskHoldsItsRoomUntilItsExit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		first, second := w.runTask("first", "", 1<<30), w.runTask("second", "", 1<<30)
		w.ok(w.CancelTask(w.ctx, "first"))
		if !w.now().Run("a", first.Run).GetReleased() || w.now().Task("second").State != tasks.Pending ||
			second.Problem == "" {
			t.Fatalf("the run is %v, and the second task %v", w.now().Run("a", first.Run), w.now().Task("second"))
		}
		w.exit(first, 0)
		first, second = w.now().Task("first"), w.now().Task("second")
		if !first.Failed || second.State != tasks.Running {
			t.Errorf("they are %v and %v", first, second)
		}
		w.refused(w.CancelTask(w.ctx, "first"), refusal.CodeConflict, "already ended")
	})
}

func TestATaskOnALostCellFailsAndIsNotRunAgain(t *testing.T) {
	for name, lose := range map[string]func(*world){
		"silent": func(w *world) { w.pass(11*time.Second, "b") },
		"forgotten": func(w *world) {
			w.pass(4*time.Second, "b")
			must(w.Forget(w.ctx, "a"))(w)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.addCell("a")
				w.runTask("one", "", 0)
				w.addCell("b")
				lose(w)
				if task := w.now().Task("one"); !task.Failed || len(slices.Collect(w.now().RunsOn("b"))) > 0 {
					t.Errorf("it is %v", task)
				}
			})
		})
	}
}

func TestADrainWaitsForTasks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		task := w.runTask("one", "", 0)
		drain := must(w.Drain(w.ctx, "a", false))(w)
		w.expect(drain, "running", "tasks have yet to end: one")
		w.exit(task, 0)
		w.expect(drain, "succeeded", "")
		task = w.now().Task("one")
		if task.Failed || task.Result != "result" {
			t.Errorf("it is %v", task)
		}
	})
}
