package control_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/control"
)

func TestApplyingAgainWritesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		first := w.apply(manifest("web", "serve", 2, "x", "y"))
		if again := w.apply(manifest("web", "serve", 2, "x", "y")); again.Operation != first.Operation {
			t.Errorf("while it starts, a repeat waits for %d, not for %d", again.Operation, first.Operation)
		}
		w.hear("a")
		before := w.now()
		same := manifest("web", "serve", 0, "y", "x")
		same.Instances, same.Spec = nil, model.WithDefaults(same.Spec)
		if change := w.apply(same); change.Operation != 0 || w.now() != before {
			t.Errorf("it changed something: %+v", change)
		}
	})
}

func TestInstancesAndRoutesAloneRestartNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "serve", 1))
		w.hear("a")
		id := w.web().Id
		change := w.apply(manifest("web", "serve", 3, "x"))
		w.expect(change.Operation, "running", "web/1, web/2: starting on a")
		w.hear("a")
		w.expect(change.Operation, "succeeded", "")
		now := w.web()
		if now.Id != id || !now.AwaitPort || change.Revision != 1 || change.Restarts != 0 || change.Starts != 2 {
			t.Errorf("%+v left %v", change, now)
		}
	})
}

func TestApplyIsAllOrNoneAndPlanIsNone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(manifest("web", "serve", 1, "x"))
		before := w.now()
		_, err := w.Apply(w.ctx, []*model.Manifest{manifest("fine", "serve", 1), manifest("thief", "serve", 1, "x")})
		w.refused(err, refusal.CodeConflict, "belongs to web")
		_, err = w.Apply(w.ctx, []*model.Manifest{manifest("fine", "serve", 1), manifest("../up", "serve", 1)})
		w.refused(err, refusal.CodeInvalid, `"../up"`)
		plan := must(w.Plan(w.ctx, []*model.Manifest{manifest("web", "serve better", 1, "x")}))(w)
		if plan[0].Revision != 2 || plan[0].Restarts != 1 || w.now() != before {
			t.Errorf("the plan is %+v, and the head moved from %v to %v", plan, before.Head, w.now().Head)
		}

		w.apply(manifest("next", "serve", 1, "x"), manifest("web", "serve", 1))
		owners := slices.Collect(w.now().RouteOwners(&model.Route{Host: "x"}))
		if !slices.Equal(owners, []string{"next"}) {
			t.Errorf("the route moved to %v", owners)
		}
	})
}

func TestRollbackLeadsToWhatRanBefore(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		deploy := func(command string) {
			w.apply(manifest("web", command, 1))
			w.hear("a")
		}
		rollback := func(to, want int32) {
			t.Helper()
			id := must(w.Rollback(w.ctx, "web", to))(w)
			w.hear("a")
			w.expect(id, "succeeded", "")
			if got := w.web().Revision; got != want {
				t.Fatalf("revision %d runs, want %d", got, want)
			}
		}
		deploy("one")
		deploy("two")
		rollback(0, 1)
		deploy("three")
		rollback(0, 1)
		_, err := w.Rollback(w.ctx, "web", 0)
		w.refused(err, refusal.CodeConflict, "no good revision before")
		rollback(2, 2)
		_, err = w.Rollback(w.ctx, "web", 9)
		w.refused(err, refusal.CodeNotFound, "no revision 9")
	})
}

func TestApplyingTheGoodFileCallsADeployOff(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "good", 1))
		w.hear("a")
		id := w.web().Id
		bad := w.apply(manifest("web", "hangs", 1))
		back := w.apply(manifest("web", "good", 1))
		w.expect(bad.Operation, "superseded", "revision 1")
		w.expect(back.Operation, "succeeded", "")
		if w.web().Id != id || back.Restarts != 0 {
			t.Errorf("%+v replaced the instance", back)
		}
	})
}

func TestAFailedDeployEndsOnceItIsBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "good", 2))
		w.hear("a")
		deploy := w.apply(manifest("web", "bad", 2)).Operation
		w.report("a", lifecycle.Ready)
		second := w.now().Slot("web", 1).Current
		w.calls++
		w.ok(w.ReportCell(w.ctx, w.machines["a"], "run", w.calls, []control.Observation{{
			App:   "web",
			Index: 1,
			Report: lifecycle.Report{
				Instance:  second.Id,
				Condition: lifecycle.MissedStartTimeout,
				Reason:    "too slow",
				Output:    []string{"last words"},
			},
		}}, nil))
		w.expect(deploy, "running", "web/1 failed to start: too slow; web went back to revision 1")
		w.hear("a")
		w.expect(deploy, "failed", "too slow")
		if w.web().Revision != 1 || !slices.Equal(w.now().Operation(deploy).Output, []string{"last words"}) {
			t.Errorf("%v left %v", w.now().Operation(deploy), w.web())
		}
	})
}

func TestAFailedFirstDeployIsReportedUntilItStarts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		first := w.apply(manifest("web", "bad", 1))
		w.report("a", lifecycle.MissedStartTimeout)
		w.expect(first.Operation, "failed", "a reason")
		if w.apply(manifest("web", "bad", 1)).Failure == nil || w.apply(manifest("web", "bad", 1, "x")).Failure == nil {
			t.Error("applying it again looks like a success")
		}
		w.hear("a")
		if failure := w.apply(manifest("web", "bad", 1)).Failure; failure != nil {
			t.Errorf("it runs, but has the failure %v", failure)
		}
	})
}

func TestOldRevisionsGoUnlessInUse(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "good", 1))
		w.hear("a")
		must(w.Drain(w.ctx, "a", false))(w)
		for i := range 30 {
			w.apply(manifest("web", fmt.Sprint("try ", i), 1))
		}
		kept := slices.Collect(w.now().Revisions("web"))
		if len(kept) != 21 || kept[0].Number != 1 || kept[1].Number != 12 {
			t.Errorf("it keeps %d, from %v", len(kept), kept[0])
		}
	})
}

func TestDeleteWaitsForTheExitsAndApplyBringsItBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "serve", 1))
		w.hear("a")
		first := must(w.Delete(w.ctx, "web", ""))(w)
		w.expect(first, "running", "stopping on a")
		_, err := w.Scale(w.ctx, "web", 2)
		w.refused(err, refusal.CodeConflict, "being deleted")

		again := w.apply(manifest("web", "serve", 1))
		w.expect(first, "superseded", "apply")
		w.hear("a")
		w.expect(again.Operation, "succeeded", "")

		second := must(w.Delete(w.ctx, "web", ""))(w)
		w.hear("a")
		w.expect(second, "succeeded", "")
		if w.now().App("web") != nil || len(slices.Collect(w.now().Revisions("web"))) > 0 {
			t.Error("something of it is left")
		}
	})
}

func TestUnknownNamesSuggestTheNearest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(manifest("website", "serve", 2))
		_, err := w.Scale(w.ctx, "websit", 1)
		w.refused(err, refusal.CodeNotFound, "did you mean website?")
		_, err = w.Restart(w.ctx, "website", new(int32(2)), false)
		w.refused(err, refusal.CodeNotFound, "from 0 to 1")
		_, err = w.Drain(w.ctx, "\x1b[2J", false)
		w.refused(err, refusal.CodeNotFound, `"\x1b[2J"`)
	})
}

func TestApplySucceedsOnlyOnceTheFilesRevisionServes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "good", 2))
		w.hear("a")
		deploy := w.apply(manifest("web", "bad", 2)).Operation
		for _, m := range []*model.Manifest{
			manifest("web", "bad", 2, "x"), manifest("web", "bad", 3, "x"), manifest("web", "bad", 2, "x"),
		} {
			if got := w.apply(m).Operation; got != deploy {
				t.Errorf("%v waits for %v, not for the deploy", m, w.now().Operation(got))
			}
		}

		w.report("a", lifecycle.Ready)
		w.calls++
		w.ok(w.ReportCell(w.ctx, w.machines["a"], "run", w.calls, []control.Observation{{
			App:   "web",
			Index: 1,
			Report: lifecycle.Report{
				Instance: w.now().Slot("web", 1).Current.Id, Condition: lifecycle.MissedStartTimeout,
			},
		}}, nil))
		back := w.apply(manifest("web", "good", 2, "x")).Operation
		w.expect(back, "running", "web/0: the replacement is starting")
		w.hear("a")
		w.expect(back, "succeeded", "")
	})
}

func TestRepeatsJoinTheRunningOperation(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(manifest("web", "serve", 2))
		first := must(w.Restart(w.ctx, "web", nil, false))(w)
		again, one := must(w.Restart(w.ctx, "web", nil, false))(w),
			must(w.Restart(w.ctx, "web", new(int32(1)), false))(w)
		if again != first || one == first {
			t.Errorf("the operations are %d, %d and %d", first, again, one)
		}
	})
}
