package control

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/placement"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/state"
)

// A restored store may be a copy for a drill, beside a cluster that still runs. So it is on hold until something
// shows that it has taken that cluster's place.

// HoldNotice says what a hold keeps back, and what ends it.
const HoldNotice = "the restored store starts no instance or task, sends no callback and orders no certificate " +
	"until one of the cluster's own machines calls it; if they are all lost, " +
	"`belay forget` its cells or `belay uncordon` a new one"

// heldReason is why something is not placed.
const heldReason = "the store was restored, and none of the cluster's own machines has called since; " +
	"if this is no drill, `belay forget` the cells that are lost or `belay uncordon` a new one"

func placeUnlessHeld(
	s *state.Snapshot, spreads map[string]placement.Spread, requests []placement.Request,
) []placement.Choice {
	if s.Hold() != nil {
		return slices.Repeat([]placement.Choice{{Reason: heldReason}}, len(requests))
	}
	return placement.Place(offers(s), spreads, requests)
}

// EndHold ends the hold, if there is one, for a reason that goes into the event.
func (c *Controller) EndHold(ctx context.Context, reason string) error {
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		c.endHold(tx, reason)
		return nil
	})
}

func (c *Controller) endHold(tx *state.Tx, reason string) {
	if tx.Hold() == nil {
		return
	}
	// Their results last two minutes, which begin again so that their callbacks can go out.
	for _, task := range slices.Collect(tx.Tasks()) {
		if heldResult(tx.Snapshot, task) {
			task = proto.CloneOf(task)
			task.CompletedAt = timestamppb.New(tx.Now)
			tx.Put(task)
		}
	}
	tx.EndHold()
	tx.Emit(&model.Event{Type: "store.resumed", Message: reason})
	c.agenda.roomMoved = true
}

// heldResult reports whether a task must not expire, since the hold may be keeping its callback back.
func heldResult(s *state.Snapshot, task *model.Task) bool {
	return s.Hold() != nil && task.Guest() && tasks.Ended(task)
}
