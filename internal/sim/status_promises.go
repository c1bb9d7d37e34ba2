package sim

import (
	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

// checkStatus holds that an app's status claims no more than its cells have reported and can still vouch for.
func (w *world) checkStatus(s *state.Snapshot) {
	for app := range s.Apps() {
		var reported int32
		for slot := range s.Slots(app.Name) {
			for role, instance := range slot.Instances() {
				if role != retiring && instance.Ready && !s.Cell(instance.Cell).GetLost() {
					reported++
					break
				}
			}
		}
		switch summary, ready := views.AppState(s, app, w.server.control.Slots(s, app)); {
		case ready > reported:
			w.broken(TrueStatus, "%s is said to have %d ready, and cells that are heard have %d",
				app.Name, ready, reported)
		case reported == 0 && app.Instances > 0 && !app.Deleted && summary != apiv1.AppState_APP_STATE_DOWN:
			w.broken(TrueStatus, "%s is said to be %s, and nothing of it is ready", app.Name, summary)
		case reported < app.Instances && summary == apiv1.AppState_APP_STATE_READY:
			w.broken(TrueStatus, "%s is said to be ready with %d of %d", app.Name, reported, app.Instances)
		}
	}
}

// checkSettledStatus holds that an app whose processes are all ready, with nothing under way, is said to be so.
func (w *world) checkSettledStatus(s *state.Snapshot, app *model.App) {
	summary, ready := views.AppState(s, app, w.server.control.Slots(s, app))
	if app.Instances > 0 && (summary != apiv1.AppState_APP_STATE_READY || ready != app.Instances) {
		w.broken(TrueStatus, "%s has settled, and is said to be %s with %d of %d",
			app.Name, summary, ready, app.Instances)
	}
}
