package control_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

var lostCommit = state.Position{Term: "lost", Seq: 1}

func TestOnlyALiveAgentTakesOverACell(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		try := func(run string, known machines.Takeover) (machines.Takeover, error) {
			o := offer("127.0.0.1")
			o.Run = run
			return w.JoinCell(w.ctx, w.machines["a"], o, known)
		}
		asked := must(try("second", machines.Takeover{}))(w)
		second := must(try("second", asked))(w)
		third := must(try("third", machines.Takeover{Holder: "second"}))(w)
		if asked.Holder != "run" || second.Holder != "second" || third.Holder != "third" {
			t.Fatalf("the joins gave %v, %v and %v", asked, second, third)
		}

		before := w.now()
		for _, late := range []machines.Takeover{{}, asked} {
			must(try("second", late))(w)
		}
		if repeat := must(try("third", machines.Takeover{Holder: "second"}))(w); repeat != third || w.now() != before {
			t.Errorf("late and repeated joins left %v", w.now().Cell("a"))
		}

		_, err := try("second", machines.Takeover{Holder: "third", Joined: second.Joined})
		w.refused(err, refusal.CodeConflict, "another process has joined")
		again := must(try("fourth", machines.Takeover{Holder: "third", Joined: lostCommit}))(w)
		if again.Holder != "fourth" {
			t.Errorf("a run whose join was lost got %v", again)
		}
	})
}

// see has cell a report a process that no slot has.
func (w *world) see(id string, condition lifecycle.Condition, holding control.Holding) {
	w.calls++
	w.ok(w.ReportCell(w.ctx, w.machines["a"], "run", w.calls, []control.Observation{{
		App: "web", Index: 7, Report: lifecycle.Report{Instance: id, Condition: condition, PID: 9}, Holding: &holding,
	}}, nil))
}

func TestWhatTheStoreHasLostIsKeptUntilItIsPruned(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.addRouter("r")
		w.see("lost", lifecycle.Ready, control.Holding{
			Assigned: lostCommit,
			Ports:    []int32{20000, 20001, 20002, 20003, 20004, 20005, 20006, 20007, 20008},
		})
		w.see("removed", lifecycle.Ready, control.Holding{Assigned: w.now().Position()})
		w.see("ended", lifecycle.Exited, control.Holding{Assigned: lostCommit})
		w.apply(manifest("web", "serve", 2, "x"))
		w.pass(2*time.Minute, "a", "r")
		s := w.now()
		if s.Stray("a", "lost").Unwanted || !s.Stray("a", "removed").Released || s.Stray("a", "ended") != nil {
			t.Fatalf("the strays are %v", slices.Collect(s.Strays()))
		}
		first, second := w.web(), w.now().Slot("web", 1).Current
		if !slices.Equal(first.Ports, []int32{20009}) || second.Cell != "" {
			t.Fatalf("with one port free there are %v and %v", first, second)
		}
		w.see("removed", lifecycle.Exited, control.Holding{})

		// The new server must hear that the router has its table, and no request to the stray.
		w.stop()
		w.start()
		prune := must(w.Prune(w.ctx, ""))(w)
		w.expect(prune, "running", "lost: router r has yet to confirm")
		w.calls++
		w.ok(w.Machines.Confirm(w.ctx, w.machines["r"], "r", machines.Confirmation{
			Number:  w.calls,
			History: w.now().Term(),
			Applied: w.now().Head.Seq,
			Busy:    []string{"lost"},
		}))
		w.expect(prune, "running", "requests in flight")
		w.confirm("r")
		w.expect(prune, "running", "lost: stopping")
		w.see("lost", lifecycle.Exited, control.Holding{})
		w.expect(prune, "succeeded", "")
		w.pass(time.Second, "a", "r")
		if again := must(w.Prune(w.ctx, "a"))(w); again != 0 || !w.now().Slot("web", 1).Serves() {
			t.Errorf("afterwards a prune is operation %d, and the slot is %v", again, w.now().Slot("web", 1))
		}
		_, err := w.Prune(w.ctx, "b")
		w.refused(err, refusal.CodeNotFound, "no cell named")
	})
}

func TestADrainStopsUnknownInstancesAndWaitsForUnknownTasks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.see("lost", lifecycle.Ready, control.Holding{Assigned: lostCommit})
		w.see("run", lifecycle.NotReady, control.Holding{Assigned: lostCommit, Task: "migrate"})
		drain := must(w.Drain(w.ctx, "a", false))(w)
		w.expect(drain, "running", "unknown to the server: lost: stopping")
		w.see("lost", lifecycle.Exited, control.Holding{})
		w.expect(drain, "running", "migrate: a task has yet to end; `belay prune a`")
		w.pass(11 * time.Second)
		w.expect(drain, "running", "cell a is silent")
		must(w.Forget(w.ctx, "a"))(w)
		w.expect(drain, "succeeded", "")
	})
}

func TestAnInheritedTaskWaitsUntilNoCellHasRunIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.addCell("b")
		for _, cell := range []string{"a", "b"} {
			must(w.Drain(w.ctx, cell, false))(w)
		}
		ran, fresh := w.runTask("ran", "", 0), w.runTask("fresh", "", 0)
		earlier := w.now().Term()
		w.stop()
		w.start()
		must(w.Uncordon(w.ctx, "a"))(w)
		w.ok(w.ReportRan(w.ctx, w.machines["a"], "run", w.now().Term(), nil))
		w.ok(w.ReportRan(w.ctx, w.machines["b"], "run", earlier, nil))
		expect := func(task *model.Task, want model.TaskState) {
			t.Helper()
			if now := w.now().Task(task.Id); now.State != want {
				t.Fatalf("got %v, want it %s", now, want.Word())
			}
		}
		expect(w.runTask("new", "", 0), tasks.Running)
		expect(ran, tasks.Pending)
		expect(fresh, tasks.Pending)

		w.ok(w.ReportRan(w.ctx, w.machines["b"], "run", w.now().Term(), []string{tasks.Key(ran)}))
		expect(ran, tasks.Completed)
		expect(fresh, tasks.Running)
	})
}

func TestAnInstanceThatWasPendingAtALoadStartsUnderANewID(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(manifest("web", "serve", 1))
		pending := w.web()
		w.stop()
		w.start()
		w.addCell("a")
		if now := w.web(); !now.Assigned() || now.Id == pending.Id {
			t.Errorf("%v became %v", pending, now)
		}
	})
}

func TestOnlyATableOfThisTermConfirms(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		earlier := w.now().Term()
		w.stop()
		w.start()
		deleted := must(w.Delete(w.ctx, "web", ""))(w)
		w.calls++
		w.ok(w.Machines.Confirm(w.ctx, w.machines["r"], "r", machines.Confirmation{
			Number:  w.calls,
			History: earlier,
			Applied: w.now().Head.Seq,
		}))
		w.expect(deleted, "running", "router r has yet to drop")
		w.hear("a", "r")
		w.expect(deleted, "succeeded", "")
	})
}

func TestAnExitInTheFirstCommitHoldsItsPorts(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		w.stop()
		w.writer = must(state.Open(w.ctx, w.store, slog.Default()))(w)
		w.Controller = control.New(w.writer, slog.Default(), control.Options{})
		var running sync.WaitGroup
		running.Go(func() { w.report("a", lifecycle.Exited) })
		synctest.Wait()
		ctx, cancel := context.WithCancel(w.ctx)
		running.Go(func() { w.Run(ctx) })
		w.stop = func() {
			cancel()
			running.Wait()
		}
		synctest.Wait()
		if w.now().Count(state.KindPortHold) != 1 {
			t.Error("the port is free, though no router has dropped it")
		}
	})
}
