package control

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/workload"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

// advanceOperations updates the operations that this commit may have moved on.
func (c *Controller) advanceOperations(tx *state.Tx, touched scope, routersChanged bool) {
	if len(touched.apps) == 0 && len(tx.Journal()) == 0 && !routersChanged && !c.queue.polling {
		return
	}
	c.queue.polling = false
	w := c.World(tx)
	for _, op := range slices.Collect(tx.RunningOperations()) {
		fresh := op.Id > tx.Head.EventSeq
		due := fresh || polls(op) || routersChanged && awaitsRouters(op) || touched.cells[op.Cell]
		if due || slices.ContainsFunc(op.Apps, func(app string) bool { return touched.apps[app] }) {
			c.advanceIsolated(tx, w, op)
		}
	}
}

func (c *Controller) advance(tx *state.Tx, w workload.World, op *model.Operation) {
	op = workload.Advance(w, op, op.Apps)
	if op.Running() {
		tx.Put(op)
		c.queue.polling = c.queue.polling || polls(op)
	} else {
		c.Operations.End(tx, op)
	}
}

func awaitsRouters(op *model.Operation) bool {
	return op.FinishedIn != 0 || op.Kind == operations.Drain
}

// polls reports whether an operation waits for something that writes nothing: a heartbeat, or a time.
func polls(op *model.Operation) bool { return op.Kind == operations.Uncordon || op.GraceUntil != nil }
