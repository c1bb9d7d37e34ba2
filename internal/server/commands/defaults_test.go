package commands_test

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/state"
)

// applyAsReleased leaves an app as the first release would have stored it.
func applyAsReleased(w *clustertest.World, m *model.Manifest) {
	w.MustApply(m)
	w.OK(w.Writer.Do(w.Ctx, func(tx *state.Tx) error {
		revision := proto.CloneOf(tx.Revision(m.Name, 1))
		revision.Spec.Defaults = model.Defaults_DEFAULTS_UNSPECIFIED
		tx.Put(revision)
		return nil
	}))
}

func TestAnAppGetsNewerDefaultsWithItsNextChange(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		applyAsReleased(w, clustertest.Manifest("web", "first", 0))
		change := w.MustApply(clustertest.Manifest("web", "first", 2, "web.test"))
		if change.Revision != 1 || change.After.Spec.HasV2Defaults() {
			t.Errorf("scaling and routing gave %+v", change)
		}
		w.OK(w.RunTask(w.Ctx, "inside", "web", &model.Spec{Command: &model.Command{Shell: "true"}}))
		w.OK(w.RunTask(w.Ctx, "alone", "", &model.Spec{Command: &model.Command{Shell: "true"}}))
		inside, alone := w.Snapshot().Task("inside").Spec, w.Snapshot().Task("alone").Spec
		if inside.HasV2Defaults() || !alone.HasV2Defaults() {
			t.Errorf("the app's task has %v, and one of no app %v", inside.Defaults, alone.Defaults)
		}
		if change := w.MustApply(clustertest.Manifest("web", "second", 2)); change.Revision != 2 ||
			!change.After.Spec.HasV2Defaults() {
			t.Errorf("a new command gave %+v", change)
		}
	})
}

func TestNewerDefaultsRestartNoMember(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		db := clustertest.Manifest("db", "first", 1)
		db.Spec.Stateful = &model.Stateful{}
		applyAsReleased(w, db)
		db.Spec.DrainTimeout = durationpb.New(0)
		change := w.MustApply(db)
		if change.Revision != 2 || change.Restarts != 0 || change.After.Spec.HasV2Defaults() {
			t.Errorf("a change that needs no restart gave %+v", change)
		}
		db.Spec.Command.Shell = "second"
		if change := w.MustApply(db); change.Restarts != 1 || !change.After.Spec.HasV2Defaults() {
			t.Errorf("a new command gave %+v", change)
		}
	})
}

func TestAFailedDeployLeavesTheMembersTheirDefaults(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		db := clustertest.Manifest("db", "good", 1)
		db.Spec.Stateful = &model.Stateful{}
		applyAsReleased(w, db)
		w.Settle("a")
		db.Spec.Command.Shell = "bad"
		w.MustApply(db)
		db.Spec.Command.Shell, db.Spec.DrainTimeout = "good", durationpb.New(0)
		if change := w.MustApply(db); change.Revision != 3 || change.After.Spec.HasV2Defaults() {
			t.Errorf("going back with a change that needs no restart gave %+v", change)
		}
	})
}

func TestANewFieldIsRefusedWhileACellWouldIgnoreIt(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		w.AddCell("a")
		web := clustertest.Manifest("web", "serve", 0)
		web.Spec.StopSignal = "SIGINT"
		_, err := w.Apply(w.Ctx, []*model.Manifest{web})
		w.Refused(err, refusal.CodeConflict, "web sets stop_signal, which the cell a is too old to honour")

		upgraded := clustertest.Offer("127.0.0.1")
		upgraded.Run, upgraded.Abilities = "next", &model.Abilities{Defaults: model.NewestDefaults}
		w.OK(w.Join(w.Tokens["a"], upgraded))
		w.MustApply(web)
	})
}

func TestATaskCannotReserveMoreThanItsAppsLimit(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		web := clustertest.Manifest("web", "serve", 0)
		web.Spec.MemoryLimit = 512 << 20
		w.MustApply(web)
		task := &model.Spec{Command: &model.Command{Shell: "true"}, Memory: 2 << 30}
		w.Refused(w.RunTask(w.Ctx, "large", "web", task), refusal.CodeInvalid,
			"2G is more than the memory_limit of web, which is 512M")
		task.Memory = 512 << 20
		w.OK(w.RunTask(w.Ctx, "fitting", "web", task))
	})
}
