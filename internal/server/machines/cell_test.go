package machines_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

func TestOnlyALiveAgentTakesOverACell(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		try := func(run string, known machines.Takeover) (machines.Takeover, error) {
			o := clustertest.Offer("127.0.0.1")
			o.Run = run
			return w.JoinCell(w.Ctx, w.Tokens["a"], o, known)
		}
		asked := clustertest.Must(try("second", machines.Takeover{}))(w)
		second := clustertest.Must(try("second", asked))(w)
		third := clustertest.Must(try("third", machines.Takeover{Holder: "second"}))(w)
		if asked.Holder != "run" || second.Holder != "second" || third.Holder != "third" {
			t.Fatalf("the joins gave %v, %v and %v", asked, second, third)
		}

		before := w.Snapshot()
		for _, late := range []machines.Takeover{{}, asked} {
			clustertest.Must(try("second", late))(w)
		}
		repeat := clustertest.Must(try("third", machines.Takeover{Holder: "second"}))(w)
		if repeat != third || w.Snapshot() != before {
			t.Errorf("late and repeated joins left %v", w.Snapshot().Cell("a"))
		}

		_, err := try("second", machines.Takeover{Holder: "third", Joined: second.Joined})
		w.Refused(err, refusal.CodeConflict, "another process has joined")
		again := clustertest.Must(try("fourth", machines.Takeover{
			Holder: "third",
			Joined: state.Position{Term: "lost", Seq: 1},
		}))(w)
		if again.Holder != "fourth" {
			t.Errorf("a run whose join was lost got %v", again)
		}
	})
}

func TestACellSpeaksOnlyForItself(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		w.AddCell("b")
		impostor := w.Enrol("a")
		before := w.Snapshot()
		exit := []control.Observation{{
			App:    "web",
			Report: lifecycle.Report{Cell: "a", Instance: w.Web().Id, Condition: lifecycle.Exited},
		}}

		w.OK(w.ReportCell(w.Ctx, w.Tokens["b"], "run", 1000, exit, nil))
		w.OK(w.ReportCell(w.Ctx, w.Tokens["a"], "run", 1, exit, nil)) // It is late.
		w.Refused(w.ReportCell(w.Ctx, w.Tokens["a"], "earlier", 1000, exit, nil), refusal.CodeConflict,
			"another process")
		w.Refused(w.ReportCell(w.Ctx, impostor, "run", 1000, exit, nil), refusal.CodeConflict, "not the cell a")
		w.Refused(w.Join(impostor, clustertest.Offer("127.0.0.99")), refusal.CodeConflict,
			"another machine is the cell a")
		w.Refused(w.Join(w.Tokens["r"], clustertest.Offer("127.0.0.1")), refusal.CodeConflict,
			"the cell a already has the address")
		if w.Snapshot() != before {
			t.Error("something changed")
		}
	})
}

func TestANewCellDoesNotInheritTheDrainOfAForgottenOne(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		drain := clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
		clustertest.Must(w.Forget(w.Ctx, "a"))(w)
		w.Expect(drain, "running", "fits nowhere")
		w.AddCell("a")
		w.Expect(drain, "superseded", "a new cell of that name")
	})
}

func TestACellWithANewAddressHandsItsInstancesOver(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		moved := clustertest.Offer("127.0.0.77")
		moved.Run = "later"
		w.OK(w.Join(w.Tokens["a"], moved))
		if slot := w.Snapshot().Slot("web", 0); slot.Current.Ip != moved.Ip || slot.Outgoing == nil {
			t.Errorf("the slot is %v", slot)
		}
	})
}

func TestHeldPortsPassWithTheAddressToAnotherCell(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		clustertest.Must(w.Delete(w.Ctx, "web", ""))(w)
		w.Advance(31*time.Second, "a")
		w.Advance(4 * time.Second)
		clustertest.Must(w.Forget(w.Ctx, "a"))(w)
		w.Tokens["b"] = w.Enrol("b")
		w.OK(w.Join(w.Tokens["b"], clustertest.Offer("127.0.0.1")))
		w.Expect(w.MustApply(clustertest.Manifest("other", "serve", 10)).Operation,
			"running", "other/9: fits nowhere: 1 cell has no free port")
	})
}
