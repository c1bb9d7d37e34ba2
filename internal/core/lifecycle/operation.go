package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// receiptGrace is how long an operation that is done waits for the requests in flight to old instances.
const receiptGrace = time.Second

// Advance returns an operation with its progress, given those of its apps that exist.
//
// Once the slots are as it wants them, it still waits until every live router has applied that commit:
// only then do the new instances take traffic and the old ones get no new request.
func Advance(w World, stored *model.Operation, apps []App) *model.Operation {
	var left int32
	var waits Reasons
	var others []string
	for _, app := range apps {
		if stored.Kind == model.OperationKind_OPERATION_KIND_DELETE {
			left, others = left+int32(len(app.Tasks)), append(others, app.Tasks...)
		}
		switch {
		case behindGate(app.App, stored):
			left, others = left+max(1, app.AppliedInstances()), append(others, app.Tasks...)
		case app.Outstanding == nil:
			left += newPlanner(w, app).outstanding(stored, &waits)
		default:
			n, sentences := app.Outstanding(stored)
			left, others = left+n, append(others, sentences...)
		}
	}

	op := proto.CloneOf(stored)
	op.Waiting = append(waits.Sentences(), others...)
	if op.Kind == model.OperationKind_OPERATION_KIND_DRAIN {
		// A task runs at most once, so it cannot move.
		if tasks := w.TasksOn(op.Cell); len(tasks) > 0 {
			left += int32(len(tasks))
			op.Waiting = append(op.Waiting, "tasks have yet to end: "+some(tasks)+"; `belay task cancel` stops one")
		}
		if w.Routers.Balanced(op.Cell) {
			left++
			op.Waiting = append(op.Waiting,
				"the load balancer has yet to see /ready fail and stop its traffic to "+op.Cell)
		}
	}
	if op.Kind == model.OperationKind_OPERATION_KIND_DRAIN || op.Kind == model.OperationKind_OPERATION_KIND_PRUNE {
		strays, sentences := awaitsStrays(w, op)
		left, op.Waiting = left+strays, append(op.Waiting, sentences...)
	}
	if op.Error == "" {
		op.Total = max(op.Total, left)
		op.Done = op.Total - left
	}
	if op.Kind == model.OperationKind_OPERATION_KIND_UNCORDON {
		if w.Cell(op.Cell) != nil && !w.HeardSince(op.Cell, op.Id) {
			op.Waiting, left = []string{"cell " + op.Cell + " has yet to be heard from"}, 1
		} else if w.Routers.Refusing(op.Cell) {
			op.Waiting, left = []string{"router " + op.Cell + " has yet to pass the load balancer's checks again"}, 1
		}
	}
	if left > 0 {
		op.FinishedIn, op.GraceUntil = 0, nil
		return op
	}

	if op.FinishedIn == 0 {
		op.FinishedIn = w.Seq
	}
	if behind := w.Routers.Behind(op.FinishedIn, op.Apps...); op.Routed && len(behind) > 0 {
		op.Waiting = []string{routerPhrase(behind) + " yet to confirm"}
		return op
	}
	busy := draining(w, apps)
	if busy > 0 {
		op.GraceUntil = cmp.Or(op.GraceUntil, timestamppb.New(w.Now.Add(receiptGrace)))
		if until := op.GraceUntil.AsTime(); model.Waiting(until.Add(-receiptGrace), until, w.Now) {
			op.Waiting = []string{"the last requests to old instances are in flight"}
			return op
		}
	}
	op.Waiting, op.FinishedAt, op.Draining = nil, timestamppb.New(w.Now), busy
	op.State = model.OperationState_OPERATION_STATE_SUCCEEDED
	if op.Error != "" {
		op.State = model.OperationState_OPERATION_STATE_FAILED
	}
	return op
}

func draining(w World, apps []App) int32 {
	var n int32
	for _, app := range apps {
		for _, s := range app.Slots {
			for _, instance := range s.Retiring {
				if len(w.Routers.BusyWith(instance.Id)) > 0 {
					n++
				}
			}
		}
	}
	return n
}

// outstanding counts the slots that an operation still waits for, and adds why.
func (p *planner) outstanding(op *model.Operation, waits *Reasons) int32 {
	if op.Error != "" && !p.goingBack(op.Revision) {
		return 0
	}
	var left int32
	for _, s := range p.slots {
		if p.owes(s, op) {
			left++
		}
	}
	if left == 0 {
		return 0
	}
	for _, s := range p.slots {
		// A slot that holds a share of the surge may be what the others wait for.
		if !s.HandingOver && !p.owes(s, op) {
			continue
		}
		waits.Add(s.Slot, p.awaitsCurrent(s))
		for _, instance := range s.Retiring {
			if !instance.Released || p.awaitsExit(s, instance, op) {
				waits.Add(s.Slot, p.awaitsRetiring(instance))
			}
		}
	}
	return left
}

// owes reports whether a slot is not yet as an operation wants it.
func (p *planner) owes(s *slot, op *model.Operation) bool {
	inRange := op.FirstIndex <= s.Index && s.Index < op.EndIndex && p.wanted(s)
	switch op.Kind {
	case model.OperationKind_OPERATION_KIND_DEPLOY, model.OperationKind_OPERATION_KIND_ROLLBACK:
		if op.Error != "" {
			return p.runs(s, op.Revision) || s.HandingOver && !s.Current.Ready
		}
		return p.wanted(s) && (!s.Current.Ready || s.Current.Revision != op.Revision)
	case model.OperationKind_OPERATION_KIND_RESTART:
		return inRange && (!s.Current.Ready || s.Current.Mark == model.Mark_MARK_RESTART)
	case model.OperationKind_OPERATION_KIND_SCALE:
		return inRange && !s.KnownReady(p.Cell)
	case model.OperationKind_OPERATION_KIND_REBALANCE:
		return s.Current.GetMark() == model.Mark_MARK_REBALANCE || s.Outgoing.GetMark() == model.Mark_MARK_REBALANCE
	case model.OperationKind_OPERATION_KIND_DELETE:
		return true
	case model.OperationKind_OPERATION_KIND_DRAIN:
		for _, instance := range s.Instances() {
			if instance.Cell == op.Cell {
				return true
			}
		}
		// Under recreate the old instance has left the cell before the new one takes traffic.
		return s.HandingOver && !s.KnownReady(p.Cell) && slices.Contains(s.RecentCells, op.Cell)
	default:
		return false
	}
}

func (p *planner) awaitsExit(s *slot, instance *model.Instance, op *model.Operation) bool {
	return op.Kind == model.OperationKind_OPERATION_KIND_DELETE || instance.Cell == op.Cell ||
		s.Current.GetState() == pending && p.recreates(s.Current.Revision)
}

func (p *planner) runs(s *slot, revision int32) bool {
	return s.Current.GetRevision() == revision || s.Outgoing.GetRevision() == revision
}

// goingBack reports whether the app is leaving a failed revision with nothing in its way. If something is,
// the deploy reports its failure now, and the way back goes on without it.
func (p *planner) goingBack(failed int32) bool {
	return p.app.Revision != failed && !p.deployPaused() && !slices.ContainsFunc(p.slots, func(s *slot) bool {
		return s.Current.GetState() == crashed || s.Current.GetState() == pending && s.Current.Cell == ""
	})
}
