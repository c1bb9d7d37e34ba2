package operations

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// The kinds of operation.
const (
	Deploy    = model.OperationKind_OPERATION_KIND_DEPLOY
	Rollback  = model.OperationKind_OPERATION_KIND_ROLLBACK
	Restart   = model.OperationKind_OPERATION_KIND_RESTART
	Scale     = model.OperationKind_OPERATION_KIND_SCALE
	Route     = model.OperationKind_OPERATION_KIND_ROUTE
	Delete    = model.OperationKind_OPERATION_KIND_DELETE
	Drain     = model.OperationKind_OPERATION_KIND_DRAIN
	Uncordon  = model.OperationKind_OPERATION_KIND_UNCORDON
	Rebalance = model.OperationKind_OPERATION_KIND_REBALANCE
	Prune     = model.OperationKind_OPERATION_KIND_PRUNE
)

// Begin stores a new operation. Its ID is the number of the event that announces it.
func Begin(tx *state.Tx, op *model.Operation) uint64 {
	op.Id = tx.NextEvent()
	op.State = model.OperationState_OPERATION_STATE_RUNNING
	op.StartedAt = timestamppb.New(tx.Now)
	if op.App != "" {
		op.Apps = slices.Concat([]string{op.App}, op.Apps)
	}
	op.Routed = op.Routed || slices.ContainsFunc(op.Apps, func(name string) bool { return tx.App(name).Routed() })
	tx.Put(op)
	emitEvent(tx, op, "started", op.Kind.Word())
	return op.Id
}

// BeginOrJoin is Begin, unless a running operation waits for the very same, so that repeats do not pile up.
func BeginOrJoin(tx *state.Tx, op *model.Operation) uint64 {
	for _, other := range Running(tx.Snapshot, op.App, op.Kind) {
		if other.Cell == op.Cell && other.FirstIndex == op.FirstIndex && other.EndIndex == op.EndIndex {
			return other.Id
		}
	}
	return Begin(tx, op)
}

func emitEvent(tx *state.Tx, op *model.Operation, what, message string) {
	tx.Emit(&model.Event{
		Type:      "operation." + what,
		Operation: op.Id,
		App:       op.App,
		Cell:      op.Cell,
		Revision:  op.Revision,
		Message:   message,
	})
}

// Running lists the operations of some kinds that are under way for an app, or for none.
func Running(s *state.Snapshot, app string, kinds ...model.OperationKind) []*model.Operation {
	var ops []*model.Operation
	for op := range s.OperationsOf(app) {
		if op.Running() && slices.Contains(kinds, op.Kind) {
			ops = append(ops, op)
		}
	}
	return ops
}

// AwaitRouters makes a running operation also wait until the routers have this commit.
func AwaitRouters(tx *state.Tx, op *model.Operation) {
	op = proto.CloneOf(op)
	op.Routed = true
	op.FinishedIn = 0
	tx.Put(op)
}
