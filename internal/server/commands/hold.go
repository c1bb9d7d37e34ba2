package commands

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/hold"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// EndHold ends a restored store's hold, if there is one, for a reason that goes into the event.
func EndHold(ctx context.Context, writer *state.Writer, reason string) error {
	return writer.Do(ctx, func(tx *state.Tx) error {
		endHold(tx, reason)
		return nil
	})
}

func endHold(tx *state.Tx, reason string) {
	if !hold.Active(tx) {
		return
	}
	// A result lasts two minutes. Those begin again, so that its callback can go out.
	for _, task := range slices.Collect(tx.Tasks()) {
		if hold.KeepsResult(tx, task) {
			task = proto.CloneOf(task)
			task.CompletedAt = timestamppb.New(tx.Now)
			tx.Put(task)
		}
	}
	tx.EndHold()
	tx.Emit(&model.Event{Type: "store.resumed", Message: reason})
}
