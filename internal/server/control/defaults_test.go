package control_test

import (
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// applyAsReleased leaves an app as the first release would have stored it.
func (w *world) applyAsReleased(m *model.Manifest) {
	w.apply(m)
	w.ok(w.writer.Do(w.ctx, func(tx *state.Tx) error {
		revision := proto.CloneOf(tx.Revision(m.Name, 1))
		revision.Spec.Defaults = model.Defaults_DEFAULTS_UNSPECIFIED
		tx.Put(revision)
		return nil
	}))
}

func TestAnAppGetsNewerDefaultsWithItsNextChange(t *testing.T) {
	inWorld(t, func(w *world) {
		w.applyAsReleased(manifest("web", "first", 0))
		change := w.apply(manifest("web", "first", 2, "web.test"))
		if change.Revision != 1 || change.After.Spec.HasV2Defaults() {
			t.Errorf("scaling and routing gave %+v", change)
		}
		w.ok(w.RunTask(w.ctx, "inside", "web", &model.Spec{Command: &model.Command{Shell: "true"}}))
		w.ok(w.RunTask(w.ctx, "alone", "", &model.Spec{Command: &model.Command{Shell: "true"}}))
		inside, alone := w.now().Task("inside").Spec, w.now().Task("alone").Spec
		if inside.HasV2Defaults() || !alone.HasV2Defaults() {
			t.Errorf("the app's task has %v, and one of no app %v", inside.Defaults, alone.Defaults)
		}
		if change := w.apply(manifest("web", "second", 2)); change.Revision != 2 || !change.After.Spec.HasV2Defaults() {
			t.Errorf("a new command gave %+v", change)
		}
	})
}

func TestNewerDefaultsRestartNoMember(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		db := manifest("db", "first", 1)
		db.Spec.Stateful = &model.Stateful{}
		w.applyAsReleased(db)
		db.Spec.DrainTimeout = durationpb.New(0)
		if change := w.apply(db); change.Revision != 2 || change.Restarts != 0 || change.After.Spec.HasV2Defaults() {
			t.Errorf("a change that needs no restart gave %+v", change)
		}
		db.Spec.Command.Shell = "second"
		if change := w.apply(db); change.Restarts != 1 || !change.After.Spec.HasV2Defaults() {
			t.Errorf("a new command gave %+v", change)
		}
	})
}

func TestAFailedDeployLeavesTheMembersTheirDefaults(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		db := manifest("db", "good", 1)
		db.Spec.Stateful = &model.Stateful{}
		w.applyAsReleased(db)
		w.hear("a")
		db.Spec.Command.Shell = "bad"
		w.apply(db)
		db.Spec.Command.Shell, db.Spec.DrainTimeout = "good", durationpb.New(0)
		if change := w.apply(db); change.Revision != 3 || change.After.Spec.HasV2Defaults() {
			t.Errorf("going back with a change that needs no restart gave %+v", change)
		}
	})
}

func TestANewFieldIsRefusedWhileACellWouldIgnoreIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		web := manifest("web", "serve", 0)
		web.Spec.StopSignal = "SIGINT"
		_, err := w.Apply(w.ctx, []*model.Manifest{web})
		w.refused(err, refusal.CodeConflict, "web sets stop_signal, which the cell a is too old to honour")

		upgraded := offer("127.0.0.1")
		upgraded.Run, upgraded.Abilities = "next", &model.Abilities{Defaults: model.NewestDefaults}
		w.ok(w.join(w.machines["a"], upgraded))
		w.apply(web)
	})
}

func TestATaskCannotReserveMoreThanItsAppsLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		web := manifest("web", "serve", 0)
		web.Spec.MemoryLimit = 512 << 20
		w.apply(web)
		task := &model.Spec{Command: &model.Command{Shell: "true"}, Memory: 2 << 30}
		w.refused(w.RunTask(w.ctx, "large", "web", task), refusal.CodeInvalid,
			"2G is more than the memory_limit of web, which is 512M")
		task.Memory = 512 << 20
		w.ok(w.RunTask(w.ctx, "fitting", "web", task))
	})
}
