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
	"github.com/belay-run/belay/internal/server/sqlstore"
)

// acrossACorrection runs a server whose clock is ahead, and then one with the right time on the same store. Each
// simulated clock begins at the same midnight.
func acrossACorrection(t *testing.T, ahead time.Duration, before, after func(*world)) {
	t.Parallel()
	path, tokens := filepath.Join(t.TempDir(), "state.db"), map[string]*model.Token{}
	run := func(ahead time.Duration, test func(*world)) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(ahead)
			db, err := sqlstore.OpenSQLite(t.Context(), path)
			if err != nil {
				t.Fatal(err)
			}
			defer db.Close()
			w := &world{t: t, ctx: t.Context(), store: &slowStore{Store: db}, machines: tokens}
			w.start()
			defer w.stop()
			test(w)
		})
	}
	run(ahead, before)
	run(0, after)
}

const month = 30 * 24 * time.Hour

func withJob(job *model.Job) *model.Manifest {
	m := manifest("web", "serve", 0)
	job.Command, m.Spec.Jobs = m.Spec.Command, map[string]*model.Job{"tidy": job}
	return m
}

// finishRuns lets some seconds pass, in which each run succeeds, and returns those runs.
func (w *world) finishRuns(seconds int) (ids []string) {
	for range seconds {
		w.pass(time.Second, "a")
		for run := range w.now().RunsOn("a") {
			ids = append(ids, run.Task)
			w.exit(w.now().Task(run.Task), 0)
		}
	}
	return ids
}

func TestJobsResumeWhenTheClockIsCorrected(t *testing.T) {
	acrossACorrection(t, month, func(w *world) {
		w.addCell("a")
		w.apply(withJob(&model.Job{Schedule: "@every 1s"}))
		w.finishRuns(12)
	}, func(w *world) {
		runs := w.finishRuns(3)
		if len(runs) != 3 {
			w.t.Fatalf("it ran %d times in 3 s, and is next due at %s",
				len(runs), w.now().Timetable("web").Jobs["tidy"].Next.AsTime())
		}
		if last := w.now().Timetable("web").Jobs["tidy"].Last; last.Id != runs[2] || w.now().Task(runs[0]) == nil {
			w.t.Errorf("the last run is %v, and of the new ones %v the first is %v", last, runs, w.now().Task(runs[0]))
		}
	})
}

func TestASmallCorrectionRepeatsNoDailyJob(t *testing.T) {
	acrossACorrection(t, 59*time.Second, func(w *world) {
		w.addCell("a")
		w.apply(withJob(&model.Job{Schedule: "1 0 * * *"}))
		if runs := w.finishRuns(3); len(runs) != 1 {
			w.t.Fatalf("it ran %d times", len(runs))
		}
	}, func(w *world) {
		if runs := w.finishRuns(70); len(runs) != 0 {
			w.t.Errorf("it ran %d more times", len(runs))
		}
	})
}

func TestNoWaitOutlastsACorrectionOfTheClock(t *testing.T) {
	acrossACorrection(t, month, func(w *world) {
		w.addCell("a")
		db := manifest("db", "serve", 1)
		db.Spec.Stateful = new(model.Stateful)
		w.apply(manifest("worker", "serve", 1), db)
		w.report("a", lifecycle.PortTaken)
		for range 3 {
			w.report("a", lifecycle.Exited)
		}
		w.apply(withJob(&model.Job{Schedule: "@daily", Timeout: durationpb.New(15 * time.Second)}))
		w.ok(w.RunJob(w.ctx, "stuck", "web", "tidy"))
		for _, app := range []string{"worker", "db"} {
			if instance := w.now().Slot(app, 0).Current; instance.RetryAt == nil {
				w.t.Fatalf("%s is not backing off: %v", app, instance)
			}
		}
	}, func(w *world) {
		w.pass(20*time.Second, "a")
		for _, app := range []string{"worker", "db"} {
			if instance := w.now().Slot(app, 0).Current; !instance.Ready {
				w.t.Errorf("%s waits until %s", app, instance.RetryAt.AsTime())
			}
		}
		if holds := slices.Collect(w.now().PortHolds()); len(holds) > 0 {
			w.t.Errorf("ports are held: %v", holds)
		}
		if task := w.now().Task("stuck"); task.Reason != "timed out after 15s" {
			w.t.Errorf("the run is %s, with the reason %q", task.State, task.Reason)
		}
	})
}
