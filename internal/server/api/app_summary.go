package api

import (
	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

// AppSummary is the state and the count of ready slots that the API gives for an app. The simulator checks them.
func AppSummary(c *control.Controller, s *state.Snapshot, app *model.App) (summary apiv1.AppState, ready int32) {
	return views.AppState(s, app, c.Slots(s, app))
}
