package commands

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// SetPaused pauses or resumes an app's deploys and restarts. It returns those that are under way.
func (c Service) SetPaused(ctx context.Context, name string, paused bool) ([]uint64, error) {
	return state.Ask(ctx, c.Writer, func(tx *state.Tx) ([]uint64, error) {
		app, err := lookup.LiveApp(tx.Snapshot, name)
		if err != nil {
			return nil, err
		}
		app = proto.CloneOf(app)
		setPaused(tx, app, paused)
		tx.Put(app)
		var ids []uint64
		running := operations.Running(tx.Snapshot, name, operations.Deploy, operations.Rollback, operations.Restart)
		for _, op := range running {
			ids = append(ids, op.Id)
		}
		return ids, nil
	})
}

// setPaused changes an app that the caller has yet to store.
func setPaused(tx *state.Tx, app *model.App, paused bool) {
	if app.Paused == paused {
		return
	}
	app.Paused = paused
	event := &model.Event{Type: "app.resumed", App: app.Name}
	if app.Paused {
		event.Type = "app.paused"
	}
	tx.Emit(event)
}
