package orphans_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/orphans"
	"github.com/belay-run/belay/internal/server/state"
)

var lostCommit = state.Position{Term: "lost", Seq: 1}

// see has cell a report a process that no slot has.
func see(w *clustertest.World, id string, condition lifecycle.Condition, process orphans.Process) {
	w.Observe("a", control.Observation{
		App: "web", Index: 7, Report: lifecycle.Report{Instance: id, Condition: condition, PID: 9}, Process: &process,
	})
}

func TestWhatTheStoreHasLostIsKeptUntilItIsPruned(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		w.AddRouter("r")
		see(w, "lost", lifecycle.Ready, orphans.Process{
			Assigned: lostCommit,
			Ports:    []int32{20000, 20001, 20002, 20003, 20004, 20005, 20006, 20007, 20008},
		})
		see(w, "removed", lifecycle.Ready, orphans.Process{Assigned: w.Snapshot().Position()})
		see(w, "ended", lifecycle.Exited, orphans.Process{Assigned: lostCommit})
		w.MustApply(clustertest.Manifest("web", "serve", 2, "x"))
		w.Advance(2*time.Minute, "a", "r")
		s := w.Snapshot()
		if s.Orphan("a", "lost").Unwanted || !s.Orphan("a", "removed").Released || s.Orphan("a", "ended") != nil {
			t.Fatalf("the orphans are %v", slices.Collect(s.Orphans()))
		}
		first, second := w.Web(), w.Snapshot().Slot("web", 1).Current
		if !slices.Equal(first.Ports, []int32{20009}) || second.Cell != "" {
			t.Fatalf("with one port free there are %v and %v", first, second)
		}
		see(w, "removed", lifecycle.Exited, orphans.Process{})

		// The new server must hear that the router has its table, and no request to the orphan.
		w.Stop()
		w.Start()
		prune := clustertest.Must(w.Prune(w.Ctx, ""))(w)
		w.Expect(prune, "running", "lost: router r has yet to confirm")
		w.Calls++
		w.OK(w.Machines.Confirm(w.Ctx, w.Tokens["r"], "r", machines.Confirmation{
			Number:  w.Calls,
			History: w.Snapshot().Term(),
			Applied: w.Snapshot().Head.Seq,
			Busy:    []string{"lost"},
		}))
		w.Expect(prune, "running", "requests in flight")
		w.Confirm("r")
		w.Expect(prune, "running", "lost: stopping")
		see(w, "lost", lifecycle.Exited, orphans.Process{})
		w.Expect(prune, "succeeded", "")
		w.Advance(time.Second, "a", "r")
		if again := clustertest.Must(w.Prune(w.Ctx, "a"))(w); again != 0 || !w.Snapshot().Slot("web", 1).Serves() {
			t.Errorf("afterwards a prune is operation %d, and the slot is %v", again, w.Snapshot().Slot("web", 1))
		}
		_, err := w.Prune(w.Ctx, "b")
		w.Refused(err, refusal.CodeNotFound, "no cell named")
	})
}

func TestADrainStopsUnknownInstancesAndWaitsForUnknownTasks(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		see(w, "lost", lifecycle.Ready, orphans.Process{Assigned: lostCommit})
		see(w, "run", lifecycle.NotReady, orphans.Process{Assigned: lostCommit, Task: "migrate"})
		drain := clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
		w.Expect(drain, "running", "unknown to the server: lost: stopping")
		see(w, "lost", lifecycle.Exited, orphans.Process{})
		w.Expect(drain, "running", "migrate: a task has yet to end; `belay prune a`")
		w.Advance(11 * time.Second)
		w.Expect(drain, "running", "cell a is silent")
		clustertest.Must(w.Forget(w.Ctx, "a"))(w)
		w.Expect(drain, "succeeded", "")
	})
}
