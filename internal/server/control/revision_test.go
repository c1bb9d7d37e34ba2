package control_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/core/tasks"
)

func TestAScaleFailsWithTheRevisionThatItFirstRuns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "good", 1))
		w.hear("a")
		w.apply(manifest("web", "untried", 0))
		w.hear("a")
		w.apply(manifest("web", "bad", 0))
		const advice = "revision 2 has never been ready in every slot, and `belay rollback web 2` tries it"
		note := revisions.RollbackNote(w.now(), w.now().App("web"))
		if note != "going back to revision 1, the last good one; "+advice {
			t.Errorf("a rollback would say %q", note)
		}

		scale := w.apply(manifest("web", "bad", 1)).Operation
		w.report("a", lifecycle.MissedStartTimeout)
		w.hear("a")
		w.expect(scale, "failed", "web went back to revision 1; "+advice)
		if !w.web().Ready || w.web().Revision != 1 {
			t.Errorf("it left %v", w.web())
		}
	})
}

func TestARollbackWithNoGoodRevisionNamesAnUntriedOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply(manifest("web", "first", 0))
		w.apply(manifest("web", "second", 0))
		_, err := w.Rollback(w.ctx, "web", 0)
		w.refused(err, refusal.CodeConflict, "`belay rollback web 1` tries it")
		w.expect(must(w.Rollback(w.ctx, "web", 1))(w), "succeeded", "")
	})
}

func TestAnAppDoesNotInheritTheReleaseOfAnEarlierOne(t *testing.T) {
	inWorld(t, func(w *world) {
		first := manifest("web", "first", 0)
		first.Spec.Release = &model.Command{Shell: "migrate"}
		w.apply(first)
		if tasks.NewestRelease(w.now(), "web") == nil {
			t.Error("the first app has no release")
		}
		must(w.Delete(w.ctx, "web", ""))(w)
		w.pass(time.Second)
		w.apply(manifest("web", "second", 0))
		if release := tasks.NewestRelease(w.now(), "web"); release != nil {
			t.Errorf("the second app has the release %v", release)
		}
	})
}
