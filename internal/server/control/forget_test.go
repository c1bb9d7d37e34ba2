package control_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/machines"
)

func TestForgetAfterARefusedJoinRemovesTheCellOrFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		newcomer := w.enrol("a")
		w.refused(w.join(newcomer, offer("127.0.0.9")), refusal.CodeConflict, "belay forget a")

		w.refused(w.forgetAWhileHeard(func() { w.hear("a") }), refusal.CodeConflict, "the cell a was heard from")
		w.hear("a")
		if forgotten := must(w.Forget(w.ctx, "a"))(w); !forgotten.Cell || w.now().Cell("a") != nil {
			t.Errorf("it forgot %+v, and the cell is %v", forgotten, w.now().Cell("a"))
		}
		if left := w.now().Token(newcomer.Id); left != nil {
			t.Errorf("the refused machine still has the token %v", left)
		}
	})
}

func TestForgetWaitsForThePartOfAMachineThatWasHeardLast(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.joinRouter("a", machines.JoinRequest{ID: "a"})
		w.pass(6*time.Second, "a")
		if forgotten := must(w.Forget(w.ctx, "a"))(w); forgotten != (control.Forgotten{Cell: true, Routers: 1}) {
			t.Errorf("it forgot %+v", forgotten)
		}
	})
}

func TestForgetFailsWhileALiveRouterHasTheName(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.addRouter("a")
		err := w.forgetAWhileHeard(func() { w.confirm("a") })
		w.refused(err, refusal.CodeConflict, "the cell a is forgotten, but the router a was heard from")
		if w.now().Cell("a") != nil || w.now().Token(w.machines["a"].Id) == nil {
			t.Errorf("the cell is %v, and the router's token %v", w.now().Cell("a"), w.now().Token(w.machines["a"].Id))
		}
	})
}
