package members

import (
	"cmp"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// reason says why a member should stop now, if it should. The weightiest comes first.
func (p *planner) reason(s *model.Slot) model.StopReason {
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

// mustLeave reports whether before_remove is owed for an extra member.
func (p *planner) mustLeave(s *model.Slot) bool {
	return !p.inactive && p.goalSpec.GetStateful().GetBeforeRemove() != nil && p.volume(s).GetJoined()
}

// dropBroken stops, without asking anything, the members that are to stop and do not serve, and all of a
// deleted app.
func (p *planner) dropBroken() {
	doubt := p.doubt()
	for _, s := range p.slots {
		instance, reason := s.OnVolume(), p.reason(s)
		if !instance.Assigned() || instance == stopping(s) && !p.inactive {
			continue
		}
		var drop bool
		switch reason {
		case remove:
			drop = p.inactive || !p.volume(s).Joined || (!instance.Ready || s.Suspect != nil) && !p.mustLeave(s)
		case drain, discard:
			drop = s.Current == instance && instance.ReadyAt == nil
		case restart:
			drop = s.Current == instance && !instance.Ready && !p.spared(s, doubt)
		default:
		}
		// A stand-in is of no use to a member that is wanted again.
		if drop || instance.Membership.StandIn && reason != remove {
			p.force(s, instance, cmp.Or(reason, restart))
		}
	}
}

// obstacle is the member that keeps another from stopping, if any: one at a time, and only while the rest serve.
func (p *planner) obstacle(s *model.Slot, reason model.StopReason) *model.Slot {
	leaving, down := reason == drain || reason == discard, !s.OnVolume().Ready
	for _, other := range p.slots {
		switch {
		case other == s || other.Member == nil:
		case reason == remove && other.Index > s.Index:
			return other
		case reason == restart && p.isNamed(s) && p.isNamed(other):
		case stopping(other).GetMembership().GetStop() != nil:
			return other
			//mutant:restart-while-down
		case other.Current.GetReady(), down:
		case reason == remove && p.extra(other):
		case leaving && (p.parked(other) || p.cell(s).GetAllowDowntime()):
		default:
			return other
		}
	}
	return nil
}

// lastStanding reports whether a drain would take the app down without the operator having allowed that.
func (p *planner) lastStanding(s *model.Slot, reason model.StopReason) bool {
	return (reason == drain || reason == discard) && s.OnVolume().MayServe() && !p.cell(s).GetAllowDowntime() &&
		!p.otherIsReady(s)
}

func (p *planner) otherIsReady(s *model.Slot) bool {
	return slices.ContainsFunc(p.slots, func(other *model.Slot) bool { return other != s && other.Current.GetReady() })
}

// served is a member of the app that a companion serves, which has yet to leave the same drained cell. Its
// guards may need the companion.
func (p *planner) served(s *model.Slot, reason model.StopReason) *model.Slot {
	if reason == drain || reason == discard {
		for _, other := range p.stored.Served {
			if instance := other.OnVolume(); instance.Assigned() && instance.Cell == s.Member.Cell {
				return other
			}
		}
	}
	return nil
}

// caller is a slot that has yet to be handed over from the drained cell of the last ready member. Its replacement may
// need that member to turn ready. An app that has nowhere to go is not waited for.
func (p *planner) caller(s *model.Slot, reason model.StopReason) *model.Slot {
	if reason != drain || !s.OnVolume().MayServe() || p.otherIsReady(s) {
		return nil
	}
	fitsNowhere := func(slot *model.Slot) bool {
		return slot.Current.GetCell() == "" && slot.Current.GetProblem() != ""
	}
	for _, caller := range p.stored.Callers {
		slots := caller.Slots
		at := slices.IndexFunc(slots, func(slot *model.Slot) bool {
			return slot.Current.GetCell() == s.Member.Cell || slot.Outgoing.GetCell() == s.Member.Cell
		})
		if at >= 0 && !slices.ContainsFunc(slots, fitsNowhere) {
			return slots[at]
		}
	}
	return nil
}

// ahead is the slot, of this app or another, that a member's stop waits for.
func (p *planner) ahead(s *model.Slot, reason model.StopReason) *model.Slot {
	return cmp.Or(p.obstacle(s, reason), p.served(s, reason), p.caller(s, reason))
}

func (p *planner) free(s *model.Slot, reason model.StopReason) bool {
	return p.ahead(s, reason) == nil && !p.lastStanding(s, reason)
}

// queue lists the members that wait to be asked, highest first. They all have the weightiest reason among
// them, a drain before a scale-down before a restart, so that one operation runs at a time.
func (p *planner) queue() (queue []*model.Slot) {
	rank := func(s *model.Slot) model.StopReason { return max(p.reason(s), drain) }
	for _, s := range slices.Backward(p.slots) {
		c, reason := s.Current, p.reason(s)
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

// stopNext asks the members whose turn it is, and unroutes those that agree.
func (p *planner) stopNext() {
	queue := p.queue()
	if p.hookRuns() {
		queue = nil
	}
	var turn []*model.Slot
	if len(queue) > 0 && p.reason(queue[0]) == restart && p.goalSpec.Stateful.StopOrder != nil {
		turn = p.inOrder(queue)
	} else if at := slices.IndexFunc(queue, p.canBeAsked); at >= 0 {
		turn = queue[at : at+1]
	}
	for _, s := range p.slots {
		if c := s.Current; c.Assigned() && !slices.Contains(turn, s) {
			c.Membership.NamedFor = 0 // What stop_order saw no longer holds.
		}
	}
	for _, s := range turn {
		reason := p.reason(s)
		// One that is being removed and does not serve has nothing left to guard.
		if reason == remove && !s.Current.Ready || p.consult(s.Current, model.Purpose_PURPOSE_MAY_STOP, reason) {
			p.retire(s, s.Current, &model.Stop{Reason: reason})
		}
	}
}

// canBeAsked leaves a member that is starting to finish that.
func (p *planner) canBeAsked(s *model.Slot) bool {
	c := s.Current
	return (c.State == running || c.Membership.StandIn && c.Pid != 0) && p.free(s, p.reason(s))
}
