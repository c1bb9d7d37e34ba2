package api

import (
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

func (s *service) examineApp(snapshot *state.Snapshot, app *model.App) *apiv1.ExaminedApp {
	view := views.App(s.control, snapshot, app)
	view.Routes = nil // The doctor has no use for them, and a cluster may have very many.
	examined := &apiv1.ExaminedApp{App: view, SetAside: app.SetAside, OldDefaults: oldDefaults(snapshot, app)}
	if view.State == apiv1.AppState_APP_STATE_DOWN || view.State == apiv1.AppState_APP_STATE_DEGRADED {
		if waiting := s.control.Waiting(snapshot, app); len(waiting) > 0 {
			examined.Waiting = views.Truncate(waiting[0], views.MaxReasonBytes)
		}
	}
	return examined
}

// oldDefaults is nil unless an app wants, or an instance of it still has, a revision with the first release's
// defaults. A guest's app is not the user's to change, and has Diego's own rules.
func oldDefaults(s *state.Snapshot, app *model.App) *apiv1.OldDefaults {
	if app.Guest {
		return nil
	}
	var old *model.Spec
	isOld := func(revision int32) bool {
		spec := s.Revision(app.Name, revision).GetSpec()
		if spec == nil || spec.HasV2Defaults() {
			return false
		}
		old = spec
		return true
	}
	isOld(app.EffectiveRevision())
	cells := map[string]bool{}
	for slot := range s.Slots(app.Name) {
		for role, instance := range slot.Instances() {
			if role != model.Role_ROLE_RETIRING && instance.Cell != "" && isOld(instance.Revision) {
				cells[instance.Cell] = true
			}
		}
	}
	if old == nil {
		return nil
	}
	return &apiv1.OldDefaults{
		Cells:     slices.Sorted(maps.Keys(cells)),
		Image:     old.Image != nil,
		Stateful:  app.Stateful,
		NamesUser: old.User != "",
		HttpProbe: old.Ready.GetHttp() != "" || old.Live.GetHttp() != "",
		Source:    old.Source != nil,
	}
}
