package control_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

func TestAChangeOfPolicyKeepsAnAppsOlderDefaults(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		web := manifest("web", "first", 1)
		w.applyAsReleased(web)
		web.Spec.Surge = 3
		if change := w.apply(web); change.Revision != 2 || change.Restarts != 0 || change.After.Spec.HasV2Defaults() {
			t.Errorf("a new surge gave %+v", change)
		}
	})
}

func TestOnlyAnOlderCellRestartsAnInstanceForItsTimeouts(t *testing.T) {
	for _, c := range []struct {
		name       string
		stateful   *model.Stateful
		livePolicy bool
		restarts   int32
	}{
		{"an app", nil, true, 0},
		{"an app on an older cell", nil, false, 1},
		{"a member", &model.Stateful{}, true, 0},
		{"a member on an older cell", &model.Stateful{}, false, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.addCell("a")
				w.setAbilities("a", &model.Abilities{LivePolicy: c.livePolicy})
				web := manifest("web", "first", 1)
				web.Spec.Stateful = c.stateful
				w.apply(web)
				w.hear("a")
				id := w.web().Id

				web.Spec.StopTimeout = durationpb.New(time.Hour)
				change := w.apply(web)
				if kept := w.web().GetId() == id; change.Restarts != c.restarts || kept != c.livePolicy {
					t.Errorf("%d to restart, and kept is %t", change.Restarts, kept)
				}
			})
		})
	}
}

func TestAnAppThatIsCreatedAgainGetsNewInstances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addCell("a")
		w.apply(manifest("web", "first", 1))
		id := w.web().Id
		w.editApp("web", func(app *model.App) { app.Deleted = true })
		w.apply(manifest("web", "first", 1))
		if w.web().Id == id {
			t.Error("the new app has the deleted one's instance")
		}
	})
}

func (w *world) setAbilities(name string, abilities *model.Abilities) {
	w.ok(w.writer.Do(w.ctx, func(tx *state.Tx) error {
		cell := proto.CloneOf(tx.Cell(name))
		cell.Abilities = abilities
		tx.Put(cell)
		return nil
	}))
}

func (w *world) editApp(name string, edit func(*model.App)) {
	w.ok(w.writer.Do(w.ctx, func(tx *state.Tx) error {
		app := proto.CloneOf(tx.App(name))
		edit(app)
		tx.Put(app)
		return nil
	}))
}
