package control_test

import (
	"slices"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/machines"
	"github.com/belay-run/belay/internal/server/state"
)

func (w *world) joinRouter(machine string, arrival machines.JoinRequest) machines.JoinResult {
	w.t.Helper()
	arrival.Address = "127.0.0.1:80"
	return must(w.Machines.JoinRouter(w.ctx, w.machines[machine], arrival))(w)
}

// confirmAs has a process of a machine confirm the newest table, with what else it has to say.
func (w *world) confirmAs(machine, id string, confirmation machines.Confirmation) {
	w.t.Helper()
	w.calls++
	if confirmation.Number == 0 {
		confirmation.Number = w.calls
	}
	confirmation.History, confirmation.Applied = w.now().Term(), w.now().Head.Seq
	w.ok(w.Machines.Confirm(w.ctx, w.machines[machine], id, confirmation))
}

func (w *world) routersAre(want ...string) {
	w.t.Helper()
	var got []string
	for router := range w.now().Routers() {
		got = append(got, router.Id)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("the routers are %v, want %v", got, want)
	}
}

func TestTheLateJoinOfADeadRouterChangesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addRouter("r")
		others := w.joinRouter("r", machines.JoinRequest{ID: "second"}).Others
		if !slices.Equal(others, []string{"r"}) {
			t.Fatalf("it is to account for %v", others)
		}
		w.routersAre("r")
		second := machines.JoinRequest{ID: "second", Dead: []string{"r"}}
		w.joinRouter("r", second)
		third := machines.JoinRequest{ID: "third", Dead: []string{"second"}}
		w.joinRouter("r", third)

		before := w.now()
		for _, late := range []machines.JoinRequest{
			{ID: "r"}, {ID: "second"}, second, {ID: "never-stored", Dead: []string{"second"}}, third,
		} {
			w.joinRouter("r", late)
		}
		w.routersAre("third")
		if w.now() != before {
			t.Error("something changed")
		}
	})
}

func TestARouterCannotReportAnotherMachinesDead(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addRouter("r")
		w.addRouter("s")
		w.joinRouter("s", machines.JoinRequest{ID: "s", Dead: []string{"r"}})
		w.refused(w.Machines.LeaveRouter(w.ctx, w.machines["s"], "r", nil), refusal.CodeConflict, "not a router of s")
		w.routersAre("r", "s")
	})
}

func TestAReleaseWaitsForBothRoutersOfAnUpgrade(t *testing.T) {
	for name, end := range map[string]func(*world){
		"the old one confirms": func(w *world) { w.confirm("r") },
		"it says goodbye":      func(w *world) { w.ok(w.Machines.LeaveRouter(w.ctx, w.machines["r"], "r", nil)) },
		"it is reported dead": func(w *world) {
			w.joinRouter("r", machines.JoinRequest{ID: "new", Dead: []string{"r"}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				serving(w)
				w.joinRouter("r", machines.JoinRequest{ID: "new", Running: []string{"r"}})
				restart := must(w.Restart(w.ctx, "web", nil, false))(w)
				w.hear("a")
				w.confirmAs("r", "new", machines.Confirmation{})
				w.expect(restart, "running", "router r has yet to confirm")
				if w.now().Slot("web", 0).Retiring[0].Released {
					t.Fatal("it was released")
				}
				end(w)
				if !w.now().Slot("web", 0).Retiring[0].Released {
					t.Error("it was not released")
				}
			})
		})
	}
}

func TestARouterThatJoinsAgainHasConfirmedNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		serving(w)
		restart := must(w.Restart(w.ctx, "web", nil, false))(w)
		w.hear("a")
		// The store knows only its predecessor, and its own table may have the old instance.
		w.refused(w.Machines.Confirm(w.ctx, w.machines["r"], "lost", machines.Confirmation{Number: 499}),
			refusal.CodeConflict,
			"has not joined")
		w.joinRouter("r", machines.JoinRequest{
			ID:         "lost",
			Dead:       []string{"r"},
			Joined:     state.Position{Term: "another", Seq: 1},
			LastNumber: 500,
		})
		w.routersAre("lost")
		w.confirmAs("r", "lost", machines.Confirmation{Number: 500})
		w.expect(restart, "running", "router r has yet to confirm")
		if w.now().Slot("web", 0).Retiring[0].Released {
			t.Fatal("it was released")
		}
		w.confirmAs("r", "lost", machines.Confirmation{Number: 501})
		w.expect(restart, "succeeded", "")
	})
}

func TestARouterThatACopyOfItsDataFolderHasReplacedCannotReturn(t *testing.T) {
	inWorld(t, func(w *world) {
		w.machines["r"] = w.enrol("r")
		first := w.joinRouter("r", machines.JoinRequest{ID: "original"})
		w.joinRouter("r", machines.JoinRequest{ID: "copy", Dead: []string{"original"}})
		_, err := w.Machines.JoinRouter(w.ctx, w.machines["r"], machines.JoinRequest{
			ID: "original", Address: "127.0.0.1:80", Dead: []string{"copy"}, Joined: first.Joined,
		})
		w.refused(err, refusal.CodeConflict, "was its data folder copied?")
		w.routersAre("copy")
	})
}

func TestADrainWaitsUntilTheBalancerHasLeftForThatDrain(t *testing.T) {
	for name, add := range map[string]func(*world){
		"a cell":        func(w *world) { w.addCell("a") },
		"only a router": func(w *world) { w.machines["a"] = w.enrol("a") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				add(w)
				w.joinRouter("a", machines.JoinRequest{ID: "first", Health: true})
				must(w.Drain(w.ctx, "a", false))(w)
				earlier := w.now().Router("first").DrainedAt
				uncordon := must(w.Uncordon(w.ctx, "a"))(w)
				w.expect(uncordon, "running", "a has yet to")

				drain := must(w.Drain(w.ctx, "a", false))(w)
				w.confirmAs("a", "first", machines.Confirmation{LeftFor: earlier})
				w.expect(drain, "running", "the load balancer has yet to")
				w.confirmAs("a", "first", machines.Confirmation{LeftFor: w.now().Router("first").DrainedAt})
				w.expect(drain, "succeeded", "")

				w.ok(w.Machines.LeaveRouter(w.ctx, w.machines["a"], "first", nil))
				w.joinRouter("a", machines.JoinRequest{ID: "second", Health: true})
				if w.now().Router("second").DrainedAt == 0 {
					t.Fatal("starting again uncordoned it")
				}
				drain = must(w.Drain(w.ctx, "a", false))(w)
				w.pass(31 * time.Second)
				w.expect(drain, "succeeded", "") // A router that is lost is not waited for.
			})
		})
	}
}
