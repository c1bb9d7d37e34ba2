package control

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// An operation that has ended is kept while it is among the newest, and long enough for whoever waits.
const (
	keptOperations = 1000
	operationGrace = 10 * time.Minute
)

const (
	kindDeploy    = model.OperationKind_OPERATION_KIND_DEPLOY
	kindRollback  = model.OperationKind_OPERATION_KIND_ROLLBACK
	kindRestart   = model.OperationKind_OPERATION_KIND_RESTART
	kindScale     = model.OperationKind_OPERATION_KIND_SCALE
	kindRoute     = model.OperationKind_OPERATION_KIND_ROUTE
	kindDelete    = model.OperationKind_OPERATION_KIND_DELETE
	kindDrain     = model.OperationKind_OPERATION_KIND_DRAIN
	kindUncordon  = model.OperationKind_OPERATION_KIND_UNCORDON
	kindRebalance = model.OperationKind_OPERATION_KIND_REBALANCE
)

// begin stores a new operation. Its ID is the number of the event that announces it.
func begin(tx *state.Tx, op *model.Operation) uint64 {
	op.Id, op.State, op.StartedAt = tx.NextEvent(), model.OperationState_OPERATION_STATE_RUNNING,
		timestamppb.New(tx.Now)
	if op.App != "" {
		op.Apps = slices.Concat([]string{op.App}, op.Apps)
	}
	op.Routed = op.Routed || slices.ContainsFunc(op.Apps, func(name string) bool { return tx.App(name).Routed() })
	tx.Put(op)
	announce(tx, op, "started", op.Kind.Word())
	return op.Id
}

// beginOrJoin is begin, unless a running operation waits for the very same, so that repeats do not pile up.
func beginOrJoin(tx *state.Tx, op *model.Operation) uint64 {
	for _, other := range running(tx.Snapshot, op.App, op.Kind) {
		if other.Cell == op.Cell && other.FirstIndex == op.FirstIndex && other.EndIndex == op.EndIndex {
			return other.Id
		}
	}
	return begin(tx, op)
}

func announce(tx *state.Tx, op *model.Operation, what, message string) {
	tx.Emit(&model.Event{
		Type:      "operation." + what,
		Operation: op.Id,
		App:       op.App,
		Cell:      op.Cell,
		Revision:  op.Revision,
		Message:   message,
	})
}

// running lists the operations of some kinds that are under way for an app, or for none.
func running(s *state.Snapshot, app string, kinds ...model.OperationKind) []*model.Operation {
	var ops []*model.Operation
	for op := range s.OperationsOf(app) {
		if op.Running() && slices.Contains(kinds, op.Kind) {
			ops = append(ops, op)
		}
	}
	return ops
}

// supersede ends operations whose goal a newer command has replaced. One that had failed stays failed.
func (c *Controller) supersede(tx *state.Tx, ops []*model.Operation, by string) {
	for _, op := range ops {
		op = proto.CloneOf(op)
		op.State, op.Waiting, op.FinishedAt = model.OperationState_OPERATION_STATE_FAILED, nil, timestamppb.New(tx.Now)
		if op.Error == "" {
			op.State, op.Error = model.OperationState_OPERATION_STATE_SUPERSEDED, by+" took its place"
		}
		c.end(tx, op)
	}
}

// end stores an operation that has ended, with its receipt.
func (c *Controller) end(tx *state.Tx, op *model.Operation) {
	for _, count := range c.contacts.counts[op.Id] {
		op.Served += count.Served
		op.Failed += count.Failed
	}
	tx.Put(op)
	message := fmt.Sprintf("%s: %d requests served, %d failed", op.Kind.Word(), op.Served, op.Failed)
	if op.Error != "" {
		message = op.Kind.Word() + ": " + op.Error
	}
	announce(tx, op, op.State.Word(), message)
}

// advanceOperations updates the operations that this commit may have moved on.
func (c *Controller) advanceOperations(tx *state.Tx, touched scope, routersMoved bool) {
	if len(touched.apps) == 0 && len(tx.Journal()) == 0 && !routersMoved && !c.agenda.polling {
		return
	}
	c.agenda.polling = false
	w := c.world(tx)
	for _, op := range slices.Collect(tx.RunningOperations()) {
		fresh := op.Id > tx.Head.EventSeq
		if !fresh && !polls(op) && (!routersMoved || !awaitsRouters(op)) && !touched.cells[op.Cell] &&
			!slices.ContainsFunc(op.Apps, func(app string) bool { return touched.apps[app] }) {
			continue
		}
		c.advanceGuarded(tx, w, op)
	}
}

func (c *Controller) advance(tx *state.Tx, w lifecycle.World, op *model.Operation) {
	var apps []lifecycle.App
	for _, name := range op.Apps {
		if app := tx.App(name); app != nil {
			apps = append(apps, withProgress(w, tx.Snapshot, app))
		}
	}
	op = lifecycle.Advance(w, op, apps)
	if op.Running() {
		tx.Put(op)
		c.agenda.polling = c.agenda.polling || polls(op)
	} else {
		c.end(tx, op)
	}
}

func awaitsRouters(op *model.Operation) bool { return op.FinishedIn != 0 || op.Kind == kindDrain }

// polls reports whether an operation waits for something that writes nothing: a heartbeat, or a time.
func polls(op *model.Operation) bool { return op.Kind == kindUncordon || op.GraceUntil != nil }

func (c *Controller) dropOldOperations(tx *state.Tx) {
	for id := range c.contacts.counts {
		if !tx.Operation(id).Running() {
			delete(c.contacts.counts, id)
		}
	}
	var old []*model.Operation
	for op := range tx.Operations() {
		if tx.Count(state.KindOperation)-len(old) <= keptOperations ||
			tx.Now.Sub(op.StartedAt.AsTime()).Abs() < operationGrace {
			break
		}
		if !op.Running() && tx.Now.Sub(op.FinishedAt.AsTime()).Abs() >= operationGrace {
			old = append(old, op)
		}
	}
	for _, op := range old {
		tx.Delete(op)
		c.traffic.drop(op.Id)
	}
}
