package control_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
)

func TestAReleaseWaitsWhileItsDatabaseIsOnALostCell(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		db := manifest("db", "member", 1)
		db.Spec.Stateful = new(model.Stateful)
		w.apply(db)
		w.hear("a")
		w.addCell("b")
		w.pass(11*time.Second, "b")

		web := manifest("web", "serve", 1)
		web.Spec.Env, web.Spec.Release = map[string]string{"DB": "${app.db}"}, &model.Command{Shell: "migrate"}
		w.expect(w.apply(web).Operation, "running", "waits for db to be ready")
		w.hear("a")
		if release := w.now().Task(w.now().App("web").GetGate().GetTask()); release.GetState() != tasks.Running {
			t.Errorf("with the cell back, the release is %v", release)
		}
	})
}
