package commands_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/machines"
)

func forgetAWhileHeard(w *clustertest.World, heartbeat func()) error {
	result := make(chan error, 1)
	go func() {
		_, err := w.Forget(w.Ctx, "a")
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
	clustertest.Run(t, func(w *clustertest.World) {
		clustertest.Serving(w)
		w.Refused(forgetAWhileHeard(w, func() { w.Settle("a", "r") }), refusal.CodeConflict, "stop it first")
		w.AddCell("b")
		clustertest.Must(w.Forget(w.Ctx, "a"))(w)
		w.Refused(w.ReportCell(w.Ctx, w.Tokens["a"], "run", 1000, nil, nil), refusal.CodeUnauthenticated, "forgotten")
		if got := w.Web().Cell; got != "b" {
			t.Errorf("the instance is on %q", got)
		}
	})
}

func TestForgetNeverTakesALiveRouterDown(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		w.JoinRouter("a", machines.JoinRequest{ID: "a"})
		clustertest.Must(w.Drain(w.Ctx, "a", false))(w)
		w.Refused(forgetAWhileHeard(w, func() {
			w.Confirm("a")
			w.Settle("a")
		}), refusal.CodeConflict, "stop it first")
		w.OK(w.Machines.LeaveRouter(w.Ctx, w.Tokens["a"], "a", nil))
		if forgotten := clustertest.Must(w.Forget(w.Ctx, "a"))(w); !forgotten.Cell {
			t.Error("the drained cell is still there")
		}
	})
}

func TestARouterThatLeftCanBeForgotten(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddRouter("r")
		w.OK(w.Machines.LeaveRouter(w.Ctx, w.Tokens["r"], "r", nil))
		clustertest.Must(w.Forget(w.Ctx, "r"))(w)
		_, err := w.Machines.JoinRouter(w.Ctx, w.Tokens["r"], machines.JoinRequest{
			ID:      "again",
			Address: "127.0.0.1:80",
		})
		w.Refused(err, refusal.CodeUnauthenticated, "forgotten")
	})
}

func TestForgetAfterARefusedJoinRemovesTheCellOrFails(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		newcomer := w.Enrol("a")
		w.Refused(w.Join(newcomer, clustertest.Offer("127.0.0.9")), refusal.CodeConflict, "belay forget a")

		w.Refused(forgetAWhileHeard(w, func() { w.Settle("a") }), refusal.CodeConflict, "the cell a was heard from")
		w.Settle("a")
		if forgotten := clustertest.Must(w.Forget(w.Ctx, "a"))(w); !forgotten.Cell || w.Snapshot().Cell("a") != nil {
			t.Errorf("it forgot %+v, and the cell is %v", forgotten, w.Snapshot().Cell("a"))
		}
		if left := w.Snapshot().Token(newcomer.Id); left != nil {
			t.Errorf("the refused machine still has the token %v", left)
		}
	})
}

func TestForgetWaitsForThePartOfAMachineThatWasHeardLast(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		w.JoinRouter("a", machines.JoinRequest{ID: "a"})
		w.Advance(6*time.Second, "a")
		forgotten := clustertest.Must(w.Forget(w.Ctx, "a"))(w)
		if forgotten != (commands.Forgotten{Cell: true, Routers: 1}) {
			t.Errorf("it forgot %+v", forgotten)
		}
	})
}

func TestForgetFailsWhileALiveRouterHasTheName(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		w.AddRouter("a")
		err := forgetAWhileHeard(w, func() { w.Confirm("a") })
		w.Refused(err, refusal.CodeConflict, "the cell a is forgotten, but the router a was heard from")
		if w.Snapshot().Cell("a") != nil || w.Snapshot().Token(w.Tokens["a"].Id) == nil {
			t.Errorf("the cell is %v, and the router's token %v",
				w.Snapshot().Cell("a"), w.Snapshot().Token(w.Tokens["a"].Id))
		}
	})
}
