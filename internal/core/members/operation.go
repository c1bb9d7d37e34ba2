package members

import (
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// Outstanding counts what an operation still waits for in an app, and says why.
func Outstanding(w lifecycle.World, app App, op *model.Operation) (left int32, waiting []string) {
	if op.Error != "" {
		return 0, nil // A stateful app does not go back by itself.
	}
	p := newPlanner(w, app, nil)
	for _, s := range p.slots {
		if p.keepsWaiting(s, op) {
			left++
		}
	}
	if left == 0 && p.awaitsHooks(op) {
		left = 1
	}
	if left == 0 {
		return 0, nil
	}
	return left, p.waiting()
}

// awaitsHooks reports whether an operation waits for pending hooks, which are part of the change that triggered
// them. An operation on only some members does not wait for hooks that the other members hold back.
func (p *planner) awaitsHooks(op *model.Operation) bool {
	if op.App == "" || op.Kind == model.OperationKind_OPERATION_KIND_ROUTE || len(p.pendingHooks()) == 0 {
		return false
	}
	return op.Kind == model.OperationKind_OPERATION_KIND_DEPLOY ||
		op.Kind == model.OperationKind_OPERATION_KIND_ROLLBACK || p.settled() && !p.App.Paused
}

// keepsWaiting reports whether a slot is not yet as an operation wants it.
func (p *planner) keepsWaiting(s *model.Slot, op *model.Operation) bool {
	c := s.Current
	inRange := op.FirstIndex <= s.Index && s.Index < op.EndIndex && !p.extra(s)
	switch op.Kind {
	case model.OperationKind_OPERATION_KIND_DEPLOY, model.OperationKind_OPERATION_KIND_ROLLBACK:
		return s.Member != nil && (p.extra(s) || !c.GetReady() || c.Revision != op.Revision)
	case model.OperationKind_OPERATION_KIND_RESTART:
		return inRange && (!c.GetReady() || c.Mark == model.Mark_MARK_RESTART)
	case model.OperationKind_OPERATION_KIND_SCALE:
		return inRange && !c.GetReady() || p.extra(s) && s.Member != nil
	case model.OperationKind_OPERATION_KIND_DELETE:
		return true
	case model.OperationKind_OPERATION_KIND_DRAIN:
		for _, instance := range s.Instances() {
			// An instance on a lost cell whose volume was discarded may never be heard of again.
			if instance.Cell == op.Cell && (instance == s.OnVolume() || !p.Cell(op.Cell).GetLost()) {
				return true
			}
		}
		return s.Member.GetLeftCell() == op.Cell
	case model.OperationKind_OPERATION_KIND_UNCORDON:
		return s.Member.GetCell() == op.Cell && !p.extra(s) && !c.GetReady()
	default:
		return false
	}
}
