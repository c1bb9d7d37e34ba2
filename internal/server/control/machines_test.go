package control_test

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/operations"
)

// serving sets up an app with one instance on cell a, and a router r.
func serving(w *world) {
	w.addCell("a")
	w.addRouter("r")
	w.apply(manifest("web", "serve", 1, "x"))
	w.hear("a", "r")
}

func TestAQuietClusterWritesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		before := w.now()
		w.pass(3*time.Minute, "a", "r")
		if w.now() != before {
			t.Errorf("the head moved from %v to %v", before.Head, w.now().Head)
		}
	})
}

func TestSilenceCountsOnlyWhileTheServerCouldListen(t *testing.T) {
	for name, outage := range map[string]func(*world){
		"a restart": func(w *world) {
			w.stop()
			time.Sleep(time.Hour)
			w.start()
		},
		"a store that is slow with a large commit": func(w *world) {
			w.store.delay.Store(int64(2700 * time.Millisecond))
			w.apply(manifest("large", "serve", 5000))
		},
		"a stuck commit": func(w *world) {
			w.store.delay.Store(int64(time.Hour))
			w.apply(manifest("other", "serve", 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				serving(w)
				w.pass(9 * time.Second)
				outage(w)
				w.pass(9 * time.Second)
				if w.now().Cell("a").Lost {
					t.Fatal("the cell is lost too soon")
				}
				w.pass(2 * time.Second)
				if !w.now().Cell("a").Lost || w.now().Slot("web", 0).Suspect == nil {
					t.Fatal("the cell is not lost")
				}
				w.pass(18 * time.Second)
				if w.now().Router("r").LostAt != 0 {
					t.Fatal("the router is lost too soon")
				}
				w.pass(2 * time.Second)
				if w.now().Router("r").LostAt == 0 {
					t.Fatal("the router is not lost")
				}
			})
		})
	}
}

func TestTheWorkOfALargeCommitOnlyInterruptsSilence(t *testing.T) {
	inWorld(t, func(w *world) {
		var work atomic.Int64
		w.stop()
		w.newID = func() string {
			time.Sleep(time.Duration(work.Swap(0)))
			return strings.ToLower(rand.Text()[:12])
		}
		w.start()
		serving(w)
		w.pass(8 * time.Second)
		work.Store(int64(2700 * time.Millisecond))
		w.apply(manifest("large", "serve", 5000))
		synctest.Wait()
		if w.now().Cell("a").Lost {
			t.Fatal("the time of the commit counted as silence")
		}
		w.pass(2 * time.Second)
		if !w.now().Cell("a").Lost {
			t.Fatal("the silence before the commit did not count")
		}
	})
}

func TestOnlyATrueConfirmationReleases(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		w.addRouter("other")
		restart := must(w.Restart(w.ctx, "web", nil, false))(w)
		w.hear("a", "other")
		head := w.now().Head
		for _, confirmation := range []machines.Confirmation{
			{Number: 1, History: w.now().Term(), Applied: head.Seq},
			{Number: 1000, History: "another", Applied: head.Seq},
			{Number: 1001, History: w.now().Term(), Applied: head.Seq + 100},
		} {
			w.ok(w.Machines.Confirm(w.ctx, w.machines["r"], "r", confirmation))
		}
		w.refused(w.Machines.Confirm(w.ctx, w.machines["other"], "r", machines.Confirmation{
			Number:  1002,
			History: w.now().Term(),
			Applied: head.Seq,
		}),
			refusal.CodeConflict, "not a router of other")
		w.expect(restart, "running", "router r has yet to confirm")
		if w.now().Slot("web", 0).Retiring[0].Released {
			t.Fatal("it was released")
		}

		w.calls = 2000
		w.confirm("other", operations.Count{Operation: restart, Served: 5})
		w.ok(w.Machines.LeaveRouter(w.ctx, w.machines["other"], "other", []operations.Count{{
			Operation: restart,
			Served:    7,
			Failed:    1,
		}}))
		w.confirm("r", operations.Count{Operation: restart, Served: 30})
		op := w.now().Operation(restart)
		if op.Running() || op.Served != 37 || op.Failed != 1 || !w.now().Slot("web", 0).Retiring[0].Released {
			t.Errorf("%v left %v", op, w.now().Slot("web", 0))
		}
	})
}

func TestADeadRouterHoldsPortsUntilItIsKnownToBeDead(t *testing.T) {
	for name, giveUp := range map[string]func(*world){
		"forgotten": func(w *world) { must(w.Forget(w.ctx, "r"))(w) },
		"succeeded": func(w *world) { w.joinRouter("r", machines.JoinRequest{ID: "next", Dead: []string{"r"}}) },
		"returned":  func(w *world) { w.hear("r") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				serving(w)
				held := w.web().Ports[0]
				must(w.Delete(w.ctx, "web", ""))(w)
				w.pass(31*time.Second, "a")
				other := w.apply(manifest("other", "serve", 10))
				w.hear("a")
				w.expect(other.Operation, "running", "other/9: fits nowhere: 1 cell has no free port")
				giveUp(w)
				w.hear("a")
				if ports := w.now().Slot("other", 9).Current.Ports; !slices.Equal(ports, []int32{held}) {
					t.Errorf("the last instance has the ports %v, want %d", ports, held)
				}
			})
		})
	}
}

func TestACellSpeaksOnlyForItself(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		w.addCell("b")
		impostor := w.enrol("a")
		before := w.now()
		exit := []control.Observation{{
			App:    "web",
			Report: lifecycle.Report{Cell: "a", Instance: w.web().Id, Condition: lifecycle.Exited},
		}}

		w.ok(w.ReportCell(w.ctx, w.machines["b"], "run", 1000, exit, nil))
		w.ok(w.ReportCell(w.ctx, w.machines["a"], "run", 1, exit, nil)) // It is late.
		w.refused(w.ReportCell(w.ctx, w.machines["a"], "earlier", 1000, exit, nil), refusal.CodeConflict,
			"another process")
		w.refused(w.ReportCell(w.ctx, impostor, "run", 1000, exit, nil), refusal.CodeConflict, "not the cell a")
		w.refused(w.join(impostor, offer("127.0.0.99")), refusal.CodeConflict, "another machine is the cell a")
		w.refused(w.join(w.machines["r"], offer("127.0.0.1")), refusal.CodeConflict,
			"the cell a already has the address")
		if w.now() != before {
			t.Error("something changed")
		}
	})
}

func TestDrainWaitsForRoomAndSurvivesARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		drain := must(w.Drain(w.ctx, "a", false))(w)
		w.expect(drain, "running", "fits nowhere: 1 cell is draining or drained; the old instance keeps serving")
		w.stop()
		w.start()
		w.addCell("b")
		w.hear("b", "r")
		w.expect(drain, "running", "stopping on a")
		w.hear("a", "r")
		w.expect(drain, "succeeded", "")

		rejoin := offer("127.0.0.1")
		rejoin.Run = "later"
		w.ok(w.join(w.machines["a"], rejoin))
		if !w.now().Cell("a").Cordoned {
			t.Error("joining again uncordoned it")
		}
	})
}

func TestDrainAsksBeforeDowntime(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		single := manifest("single", "serve", 1)
		single.Spec.Strategy = model.Strategy_STRATEGY_RECREATE
		w.apply(single)
		w.hear("a")
		w.addCell("b")
		_, err := w.Drain(w.ctx, "a", false)
		w.refused(err, refusal.CodeConflict, "--allow-downtime")
		drain := must(w.Drain(w.ctx, "a", true))(w)
		w.hear("a")
		w.expect(drain, "running", "starting on b")
		w.hear("b")
		w.expect(drain, "succeeded", "")
	})
}

func (w *world) forgetAWhileHeard(heartbeat func()) error {
	result := make(chan error, 1)
	go func() {
		_, err := w.Forget(w.ctx, "a")
		result <- err
	}()
	for {
		select {
		case err := <-result:
			return err
		case <-time.After(time.Second):
			heartbeat()
		}
	}
}

func TestForgetNeedsSilenceAndRevokesTheMachine(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		w.refused(w.forgetAWhileHeard(func() { w.hear("a", "r") }), refusal.CodeConflict, "stop it first")
		w.addCell("b")
		must(w.Forget(w.ctx, "a"))(w)
		w.refused(w.ReportCell(w.ctx, w.machines["a"], "run", 1000, nil, nil), refusal.CodeUnauthenticated, "forgotten")
		if got := w.web().Cell; got != "b" {
			t.Errorf("the instance is on %q", got)
		}
	})
}

func TestANewCellDoesNotInheritTheDrainOfAForgottenOne(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		drain := must(w.Drain(w.ctx, "a", false))(w)
		must(w.Forget(w.ctx, "a"))(w)
		w.expect(drain, "running", "fits nowhere")
		w.addCell("a")
		w.expect(drain, "superseded", "a new cell of that name")
	})
}

func TestACellWithANewAddressHandsItsInstancesOver(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		moved := offer("127.0.0.77")
		moved.Run = "later"
		w.ok(w.join(w.machines["a"], moved))
		if slot := w.now().Slot("web", 0); slot.Current.Ip != moved.Ip || slot.Outgoing == nil {
			t.Errorf("the slot is %v", slot)
		}
	})
}

func TestForgetNeverTakesALiveRouterDown(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.joinRouter("a", machines.JoinRequest{ID: "a"})
		must(w.Drain(w.ctx, "a", false))(w)
		w.refused(w.forgetAWhileHeard(func() {
			w.confirm("a")
			w.hear("a")
		}), refusal.CodeConflict, "stop it first")
		w.ok(w.Machines.LeaveRouter(w.ctx, w.machines["a"], "a", nil))
		if forgotten := must(w.Forget(w.ctx, "a"))(w); !forgotten.Cell {
			t.Error("the drained cell is still there")
		}
	})
}

func TestARouterThatLeftCanBeForgotten(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addRouter("r")
		w.ok(w.Machines.LeaveRouter(w.ctx, w.machines["r"], "r", nil))
		must(w.Forget(w.ctx, "r"))(w)
		_, err := w.Machines.JoinRouter(w.ctx, w.machines["r"], machines.JoinRequest{
			ID:      "again",
			Address: "127.0.0.1:80",
		})
		w.refused(err, refusal.CodeUnauthenticated, "forgotten")
	})
}

func TestHeldPortsPassWithTheAddressToAnotherCell(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		must(w.Delete(w.ctx, "web", ""))(w)
		w.pass(31*time.Second, "a")
		w.pass(4 * time.Second)
		must(w.Forget(w.ctx, "a"))(w)
		w.machines["b"] = w.enrol("b")
		w.ok(w.join(w.machines["b"], offer("127.0.0.1")))
		w.expect(w.apply(manifest("other", "serve", 10)).Operation,
			"running", "other/9: fits nowhere: 1 cell has no free port")
	})
}

func TestUncordonWaitsToHearFromTheCell(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.hear("a")
		must(w.Drain(w.ctx, "a", false))(w)
		uncordon := must(w.Uncordon(w.ctx, "a"))(w)
		w.expect(uncordon, "running", "cell a has yet to be heard from")
		w.hear("a")
		w.expect(uncordon, "succeeded", "")
	})
}

func TestAReceiptOwnsUpToRequestsInFlight(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		old := w.web().Id
		restart := must(w.Restart(w.ctx, "web", nil, false))(w)
		w.hear("a")
		head := w.now().Head
		w.ok(w.Machines.Confirm(w.ctx, w.machines["r"], "r", machines.Confirmation{
			Number:  1000,
			History: w.now().Term(),
			Applied: head.Seq,
			Busy:    []string{old},
		}))
		w.expect(restart, "running", "in flight")
		w.pass(2*time.Second, "a")
		if op := w.now().Operation(restart); op.Running() || op.Draining != 1 {
			t.Errorf("the operation is %v", op)
		}
	})
}
