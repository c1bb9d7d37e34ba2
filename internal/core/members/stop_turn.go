package members

import (
	"cmp"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// stopReason says why a member should stop now, if it should. The most important reason comes first.
func (p *planner) stopReason(s *model.Slot) model.StopReason {
	switch instance := s.OnVolume(); {
	case instance == nil:
		return noReason
	case p.extra(s):
		return remove
	case s.Member.GetDiscard():
		return discard
	case p.cell(s).GetCordoned():
		return drain
	case p.dueNow(s, instance):
		return restart
	default:
		return noReason
	}
}

// needsBeforeRemove reports whether before_remove has yet to succeed for a member beyond the count.
func (p *planner) needsBeforeRemove(s *model.Slot) bool {
	return !p.inactive && p.goalSpec.GetStateful().GetBeforeRemove() != nil && p.volume(s).GetJoined()
}

// stopUnguarded stops, without any guard, the members that should stop and do not serve, and all members of a
// deleted app.
func (p *planner) stopUnguarded() {
	unhealthy := p.anyUnhealthy()
	for _, s := range p.slots {
		instance := s.OnVolume()
		reason := p.stopReason(s)
		if !instance.Assigned() || instance == stopping(s) && !p.inactive {
			continue
		}
		var drop bool
		switch reason {
		case remove:
			drop = p.inactive || !p.volume(s).Joined || (!instance.Ready || s.Suspect != nil) && !p.needsBeforeRemove(s)
		case drain, discard:
			drop = s.Current == instance && instance.ReadyAt == nil
		case restart:
			drop = s.Current == instance && !instance.Ready && !p.keepsGoodRevision(s, unhealthy)
		default:
		}
		// A stand-in is of no use to a member that is wanted again.
		if drop || instance.Membership.StandIn && reason != remove {
			p.forceStop(s, instance, cmp.Or(reason, restart))
		}
	}
}

// leavesCell reports whether a member stops in order to be off its cell.
func leavesCell(reason model.StopReason) bool { return reason == drain || reason == discard }

// blockingMember is the member that keeps another from stopping, or nil. Members stop one at a time, and only while
// the others serve. Each empty case is a reason why the other member is not in the way.
func (p *planner) blockingMember(s *model.Slot, reason model.StopReason) *model.Slot {
	alreadyDown := !s.OnVolume().Ready
	for _, other := range p.slots {
		switch {
		case other == s || other.Member == nil:
		case reason == remove && other.Index > s.Index:
			return other
		case reason == restart && p.inStopOrder(s) && p.inStopOrder(other):
		case beingStopped(other):
			return other
		//mutant:restart-while-down
		case other.Current.GetReady(), alreadyDown:
		case reason == remove && p.extra(other):
		case leavesCell(reason) && (p.stoppedByDrain(other) || p.cell(s).GetAllowDowntime()):
		default:
			return other
		}
	}
	return nil
}

// isLastServing reports whether a drain would take the app down without the operator having allowed that.
func (p *planner) isLastServing(s *model.Slot, reason model.StopReason) bool {
	return leavesCell(reason) && s.OnVolume().MayServe() && !p.cell(s).GetAllowDowntime() && !p.otherIsReady(s)
}

func (p *planner) otherIsReady(s *model.Slot) bool {
	return slices.ContainsFunc(p.slots, func(other *model.Slot) bool { return other != s && other.Current.GetReady() })
}

// blockingOwner is a member of the app that this companion serves, if it has yet to leave the same drained cell.
// Its guards may need the companion.
func (p *planner) blockingOwner(s *model.Slot, reason model.StopReason) *model.Slot {
	if !leavesCell(reason) {
		return nil
	}
	return find(p.stored.OwnerSlots, func(other *model.Slot) bool {
		instance := other.OnVolume()
		return instance.Assigned() && instance.Cell == s.Member.Cell
	})
}

// blockingCaller is a slot of another app that has yet to be handed over from the drained cell of the last ready
// member. Its replacement may need that member to turn ready. An app that has nowhere to go is not waited for.
func (p *planner) blockingCaller(s *model.Slot, reason model.StopReason) *model.Slot {
	if reason != drain || !s.OnVolume().MayServe() || p.otherIsReady(s) {
		return nil
	}
	fitsNowhere := func(slot *model.Slot) bool {
		return slot.Current.GetCell() == "" && slot.Current.GetProblem() != ""
	}
	onCell := func(slot *model.Slot) bool {
		return slot.Current.GetCell() == s.Member.Cell || slot.Outgoing.GetCell() == s.Member.Cell
	}
	for _, caller := range p.stored.Callers {
		if slot := find(caller.Slots, onCell); slot != nil && !slices.ContainsFunc(caller.Slots, fitsNowhere) {
			return slot
		}
	}
	return nil
}

// blocker is the slot, of this app or another, that a member's stop waits for.
func (p *planner) blocker(s *model.Slot, reason model.StopReason) *model.Slot {
	return cmp.Or(p.blockingMember(s, reason), p.blockingOwner(s, reason), p.blockingCaller(s, reason))
}

func (p *planner) mayStop(s *model.Slot, reason model.StopReason) bool {
	return p.blocker(s, reason) == nil && !p.isLastServing(s, reason)
}

// stopQueue lists the members that wait to stop, the highest index first. It has only those with the most urgent
// reason, so that one operation runs at a time: a drain comes before a scale-down, and that before a restart.
func (p *planner) stopQueue() (queue []*model.Slot) {
	rank := func(s *model.Slot) model.StopReason { return max(p.stopReason(s), drain) }
	for _, s := range slices.Backward(p.slots) {
		c := s.Current
		reason := p.stopReason(s)
		if reason == noReason || !c.Assigned() || reason == restart && !c.Ready {
			continue
		}
		if len(queue) > 0 && rank(s) < rank(queue[0]) {
			queue = nil
		}
		if len(queue) == 0 || rank(s) == rank(queue[0]) {
			queue = append(queue, s)
		}
	}
	return queue
}

// stopNext runs may_stop on the members whose turn it is, and unroutes those that agree.
func (p *planner) stopNext() {
	var queue, turn []*model.Slot
	if !p.anyHookRuns() {
		queue = p.stopQueue()
	}
	if len(queue) > 0 && p.stopReason(queue[0]) == restart && p.goalSpec.Stateful.StopOrder != nil {
		turn = p.nextByStopOrder(queue)
	} else if s := find(queue, p.mayRunGuard); s != nil {
		turn = append(turn, s)
	}
	for _, s := range p.slots {
		if c := s.Current; c.Assigned() && !slices.Contains(turn, s) {
			c.Membership.NamedFor = 0 // What stop_order saw no longer holds.
		}
	}
	for _, s := range turn {
		reason := p.stopReason(s)
		// A member that is being removed and does not serve has nothing left to guard.
		if reason == remove && !s.Current.Ready || p.runGuard(s.Current, model.Purpose_PURPOSE_MAY_STOP, reason) {
			p.retire(s, s.Current, &model.Stop{Reason: reason})
		}
	}
}

// mayRunGuard reports whether it could be a member's turn. One that is starting is left to finish that.
func (p *planner) mayRunGuard(s *model.Slot) bool {
	c := s.Current
	return (c.State == running || c.Membership.StandIn && c.Pid != 0) && p.mayStop(s, p.stopReason(s))
}
