package machines_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

func TestOnlyATrueConfirmationAllowsAStop(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		w.AddRouter("other")
		restart := clustertest.Must(w.Restart(w.Ctx, "web", nil, false))(w)
		w.Settle("a", "other")
		head := w.Snapshot().Head
		for _, confirmation := range []machines.Confirmation{
			{Number: 1, History: w.Snapshot().Term(), Applied: head.Seq},
			{Number: 1000, History: "another", Applied: head.Seq},
			{Number: 1001, History: w.Snapshot().Term(), Applied: head.Seq + 100},
		} {
			w.OK(w.Machines.Confirm(w.Ctx, w.Tokens["r"], "r", confirmation))
		}
		w.Refused(w.Machines.Confirm(w.Ctx, w.Tokens["other"], "r", machines.Confirmation{
			Number:  1002,
			History: w.Snapshot().Term(),
			Applied: head.Seq,
		}),
			refusal.CodeConflict, "not a router of other")
		w.Expect(restart, "running", "router r has yet to confirm")
		if w.Snapshot().Slot("web", 0).Retiring[0].Released {
			t.Fatal("its stop was allowed")
		}

		w.Calls = 2000
		w.Confirm("other", operations.Count{Operation: restart, Served: 5})
		w.OK(w.Machines.LeaveRouter(w.Ctx, w.Tokens["other"], "other", []operations.Count{{
			Operation: restart,
			Served:    7,
			Failed:    1,
		}}))
		w.Confirm("r", operations.Count{Operation: restart, Served: 30})
		op := w.Snapshot().Operation(restart)
		if op.Running() || op.Served != 37 || op.Failed != 1 || !w.Snapshot().Slot("web", 0).Retiring[0].Released {
			t.Errorf("%v left %v", op, w.Snapshot().Slot("web", 0))
		}
	})
}

func TestADeadRouterHoldsPortsUntilItIsKnownToBeDead(t *testing.T) {
	for name, giveUp := range map[string]func(*clustertest.World){
		"forgotten": func(w *clustertest.World) { clustertest.Must(w.Forget(w.Ctx, "r"))(w) },
		"succeeded": func(w *clustertest.World) {
			w.JoinRouter("r", machines.JoinRequest{ID: "next", Dead: []string{"r"}})
		},
		"returned": func(w *clustertest.World) { w.Settle("r") },
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(w *clustertest.World) {
				clustertest.Serving(w)
				held := w.Web().Ports[0]
				clustertest.Must(w.Delete(w.Ctx, "web", ""))(w)
				w.Advance(31*time.Second, "a")
				other := w.MustApply(clustertest.Manifest("other", "serve", 10))
				w.Settle("a")
				w.Expect(other.Operation, "running", "other/9: fits nowhere: 1 cell has no free port")
				giveUp(w)
				w.Settle("a")
				if ports := w.Snapshot().Slot("other", 9).Current.Ports; !slices.Equal(ports, []int32{held}) {
					t.Errorf("the last instance has the ports %v, want %d", ports, held)
				}
			})
		})
	}
}

func TestOnlyATableOfThisTermConfirms(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		earlier := w.Snapshot().Term()
		w.Stop()
		w.Start()
		deleted := clustertest.Must(w.Delete(w.Ctx, "web", ""))(w)
		w.Calls++
		w.OK(w.Machines.Confirm(w.Ctx, w.Tokens["r"], "r", machines.Confirmation{
			Number:  w.Calls,
			History: earlier,
			Applied: w.Snapshot().Head.Seq,
		}))
		w.Expect(deleted, "running", "router r has yet to drop")
		w.Settle("a", "r")
		w.Expect(deleted, "succeeded", "")
	})
}

func TestTheLateJoinOfADeadRouterChangesNothing(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddRouter("r")
		others := w.JoinRouter("r", machines.JoinRequest{ID: "second"}).Others
		if !slices.Equal(others, []string{"r"}) {
			t.Fatalf("it is to account for %v", others)
		}
		w.ExpectRouters("r")
		second := machines.JoinRequest{ID: "second", Dead: []string{"r"}}
		w.JoinRouter("r", second)
		third := machines.JoinRequest{ID: "third", Dead: []string{"second"}}
		w.JoinRouter("r", third)

		before := w.Snapshot()
		for _, late := range []machines.JoinRequest{
			{ID: "r"}, {ID: "second"}, second, {ID: "never-stored", Dead: []string{"second"}}, third,
		} {
			w.JoinRouter("r", late)
		}
		w.ExpectRouters("third")
		if w.Snapshot() != before {
			t.Error("something changed")
		}
	})
}

func TestARouterCannotReportAnotherMachinesDead(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddRouter("r")
		w.AddRouter("s")
		w.JoinRouter("s", machines.JoinRequest{ID: "s", Dead: []string{"r"}})
		w.Refused(w.Machines.LeaveRouter(w.Ctx, w.Tokens["s"], "r", nil), refusal.CodeConflict, "not a router of s")
		w.ExpectRouters("r", "s")
	})
}

func TestAStopWaitsForBothRoutersOfAnUpgrade(t *testing.T) {
	for name, end := range map[string]func(*clustertest.World){
		"the old one confirms": func(w *clustertest.World) { w.Confirm("r") },
		"it says goodbye": func(w *clustertest.World) {
			w.OK(w.Machines.LeaveRouter(w.Ctx, w.Tokens["r"], "r", nil))
		},
		"it is reported dead": func(w *clustertest.World) {
			w.JoinRouter("r", machines.JoinRequest{ID: "new", Dead: []string{"r"}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(w *clustertest.World) {
				clustertest.Serving(w)
				w.JoinRouter("r", machines.JoinRequest{ID: "new", Running: []string{"r"}})
				restart := clustertest.Must(w.Restart(w.Ctx, "web", nil, false))(w)
				w.Settle("a")
				w.ConfirmAs("r", "new", machines.Confirmation{})
				w.Expect(restart, "running", "router r has yet to confirm")
				if w.Snapshot().Slot("web", 0).Retiring[0].Released {
					t.Fatal("its stop was allowed")
				}
				end(w)
				if !w.Snapshot().Slot("web", 0).Retiring[0].Released {
					t.Error("its stop was not allowed")
				}
			})
		})
	}
}

func TestARouterThatJoinsAgainHasConfirmedNothing(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		restart := clustertest.Must(w.Restart(w.Ctx, "web", nil, false))(w)
		w.Settle("a")
		// The store knows only its predecessor, and its own table may have the old instance.
		w.Refused(w.Machines.Confirm(w.Ctx, w.Tokens["r"], "lost", machines.Confirmation{Number: 499}),
			refusal.CodeConflict,
			"has not joined")
		w.JoinRouter("r", machines.JoinRequest{
			ID:         "lost",
			Dead:       []string{"r"},
			Joined:     state.Position{Term: "another", Seq: 1},
			LastNumber: 500,
		})
		w.ExpectRouters("lost")
		w.ConfirmAs("r", "lost", machines.Confirmation{Number: 500})
		w.Expect(restart, "running", "router r has yet to confirm")
		if w.Snapshot().Slot("web", 0).Retiring[0].Released {
			t.Fatal("its stop was allowed")
		}
		w.ConfirmAs("r", "lost", machines.Confirmation{Number: 501})
		w.Expect(restart, "succeeded", "")
	})
}

func TestARouterThatACopyOfItsDataFolderHasReplacedCannotReturn(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.Tokens["r"] = w.Enrol("r")
		first := w.JoinRouter("r", machines.JoinRequest{ID: "original"})
		w.JoinRouter("r", machines.JoinRequest{ID: "copy", Dead: []string{"original"}})
		_, err := w.Machines.JoinRouter(w.Ctx, w.Tokens["r"], machines.JoinRequest{
			ID: "original", Address: "127.0.0.1:80", Dead: []string{"copy"}, Joined: first.Joined,
		})
		w.Refused(err, refusal.CodeConflict, "was its data folder copied?")
		w.ExpectRouters("copy")
	})
}

func TestADrainWaitsUntilTheBalancerHasLeftForThatDrain(t *testing.T) {
	for name, add := range map[string]func(*clustertest.World){
		"a cell":        func(w *clustertest.World) { w.AddCell("a") },
		"only a router": func(w *clustertest.World) { w.Tokens["a"] = w.Enrol("a") },
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(w *clustertest.World) {
				add(w)
				w.JoinRouter("a", machines.JoinRequest{ID: "first", Health: true})
				clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
				earlier := w.Snapshot().Router("first").DrainedAt
				uncordon := clustertest.Must(w.Uncordon(w.Ctx, "a"))(w)
				w.Expect(uncordon, "running", "a has yet to")

				drain := clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
				w.ConfirmAs("a", "first", machines.Confirmation{LeftFor: earlier})
				w.Expect(drain, "running", "the load balancer has yet to")
				w.ConfirmAs("a", "first", machines.Confirmation{LeftFor: w.Snapshot().Router("first").DrainedAt})
				w.Expect(drain, "succeeded", "")

				w.OK(w.Machines.LeaveRouter(w.Ctx, w.Tokens["a"], "first", nil))
				w.JoinRouter("a", machines.JoinRequest{ID: "second", Health: true})
				if w.Snapshot().Router("second").DrainedAt == 0 {
					t.Fatal("starting again uncordoned it")
				}
				drain = clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
				w.Advance(31 * time.Second)
				w.Expect(drain, "succeeded", "") // A router that is lost is not waited for.
			})
		})
	}
}
