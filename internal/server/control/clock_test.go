package control_test

import (
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/clustertest"
)

// acrossACorrection runs a server whose clock is ahead, and then one with the right time on the same store. Each
// simulated clock begins at the same midnight.
func acrossACorrection(t *testing.T, ahead time.Duration, before, after func(*clustertest.World)) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "state.db")
	tokens := map[string]*model.Token{}
	run := func(ahead time.Duration, test func(*clustertest.World)) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(ahead)
			w := clustertest.Open(t, path)
			w.Tokens = tokens
			test(w)
		})
	}
	run(ahead, before)
	run(0, after)
}

const month = 30 * 24 * time.Hour

func withJob(job *model.Job) *model.Manifest {
	m := clustertest.Manifest("web", "serve", 0)
	job.Command, m.Spec.Jobs = m.Spec.Command, map[string]*model.Job{"tidy": job}
	return m
}

// finishRuns lets some seconds pass, in which each run succeeds, and returns those runs.
func finishRuns(w *clustertest.World, seconds int) (ids []string) {
	for range seconds {
		w.Advance(time.Second, "a")
		for run := range w.Snapshot().RunsOn("a") {
			ids = append(ids, run.Task)
			w.Exit(w.Snapshot().Task(run.Task), 0)
		}
	}
	return ids
}

func TestJobsResumeWhenTheClockIsCorrected(t *testing.T) {
	acrossACorrection(t, month, func(w *clustertest.World) {
		w.AddCell("a")
		w.MustApply(withJob(&model.Job{Schedule: "@every 1s"}))
		finishRuns(w, 12)
	}, func(w *clustertest.World) {
		runs := finishRuns(w, 3)
		if len(runs) != 3 {
			w.T.Fatalf("it ran %d times in 3 s, and is next due at %s",
				len(runs), w.Snapshot().Timetable("web").Jobs["tidy"].Next.AsTime())
		}
		last := w.Snapshot().Timetable("web").Jobs["tidy"].Last
		if last.Id != runs[2] || w.Snapshot().Task(runs[0]) == nil {
			w.T.Errorf("the last run is %v, and of the new ones %v the first is %v",
				last, runs, w.Snapshot().Task(runs[0]))
		}
	})
}

func TestASmallCorrectionRepeatsNoDailyJob(t *testing.T) {
	acrossACorrection(t, 59*time.Second, func(w *clustertest.World) {
		w.AddCell("a")
		w.MustApply(withJob(&model.Job{Schedule: "1 0 * * *"}))
		if runs := finishRuns(w, 3); len(runs) != 1 {
			w.T.Fatalf("it ran %d times", len(runs))
		}
	}, func(w *clustertest.World) {
		if runs := finishRuns(w, 70); len(runs) != 0 {
			w.T.Errorf("it ran %d more times", len(runs))
		}
	})
}

func TestNoWaitOutlastsACorrectionOfTheClock(t *testing.T) {
	acrossACorrection(t, month, func(w *clustertest.World) {
		w.AddCell("a")
		db := clustertest.Manifest("db", "serve", 1)
		db.Spec.Stateful = new(model.Stateful)
		w.MustApply(clustertest.Manifest("worker", "serve", 1), db)
		w.Report("a", lifecycle.PortTaken)
		for range 3 {
			w.Report("a", lifecycle.Exited)
		}
		w.MustApply(withJob(&model.Job{Schedule: "@daily", Timeout: durationpb.New(15 * time.Second)}))
		w.OK(w.RunJob(w.Ctx, "stuck", "web", "tidy"))
		for _, app := range []string{"worker", "db"} {
			if instance := w.Snapshot().Slot(app, 0).Current; instance.RetryAt == nil {
				w.T.Fatalf("%s is not backing off: %v", app, instance)
			}
		}
	}, func(w *clustertest.World) {
		w.Advance(20*time.Second, "a")
		for _, app := range []string{"worker", "db"} {
			if instance := w.Snapshot().Slot(app, 0).Current; !instance.Ready {
				w.T.Errorf("%s waits until %s", app, instance.RetryAt.AsTime())
			}
		}
		if holds := slices.Collect(w.Snapshot().PortHolds()); len(holds) > 0 {
			w.T.Errorf("ports are held: %v", holds)
		}
		if task := w.Snapshot().Task("stuck"); task.Reason != "timed out after 15s" {
			w.T.Errorf("the run is %s, with the reason %q", task.State, task.Reason)
		}
	})
}
