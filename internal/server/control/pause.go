package control

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// SetPaused pauses or resumes an app's deploys and restarts. It returns those that are under way.
func (c *Controller) SetPaused(ctx context.Context, name string, paused bool) ([]uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) ([]uint64, error) {
		app, err := lookup.LiveApp(tx.Snapshot, name)
		if err != nil {
			return nil, err
		}
		if app.Paused != paused {
			app = proto.CloneOf(app)
			app.Paused = paused
			tx.Put(app)
			announcePause(tx, app)
		}
		var ids []uint64
		for _, op := range operations.Running(tx.Snapshot, name, operations.Deploy, operations.Rollback,
			operations.Restart) {
			ids = append(ids, op.Id)
		}
		return ids, nil
	})
}

func announcePause(tx *state.Tx, app *model.App) {
	event := &model.Event{Type: "app.resumed", App: app.Name}
	if app.Paused {
		event.Type = "app.paused"
	}
	tx.Emit(event)
}
