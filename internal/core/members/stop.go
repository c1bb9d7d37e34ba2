package members

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// retire unroutes a member's instance. Its slot gets the next one only after its exit.
func (p *planner) retire(s *model.Slot, instance *model.Instance, stop *model.Stop) {
	if !slices.Contains(s.Retiring, instance) {
		s.Current, s.Suspect = nil, nil
		s.Retiring, instance.UnroutedAt = append(s.Retiring, instance), p.Seq
	}
	instance.Membership.Stop = stop
	if !runsHook(instance) {
		instance.Membership.Attempt = nil
	}
}

func (p *planner) force(s *model.Slot, instance *model.Instance, reason model.StopReason) {
	if !instance.Released {
		p.retire(s, instance, &model.Stop{Reason: reason, Forced: true})
		p.commitTo(s, instance)
	}
}

// commitTo notes what follows from a stop that can no longer be called off.
func (p *planner) commitTo(s *model.Slot, instance *model.Instance) {
	s.Crashes = 0
	if instance.Membership.Stop.Reason == restart {
		s.Member.Revision = 0
		p.occasion(model.Occasion_OCCASION_ROLLOUT)
	}
}

// takeBack routes a member again whose reason to stop has gone, or whose guard agreed while another member
// still served. Once before_remove has done its work or before_stop has begun, the only way is through.
func (p *planner) takeBack(s *model.Slot) {
	instance := stopping(s)
	stop := instance.GetMembership().GetStop()
	if stop == nil || stop.Forced || stop.Removed || stop.Begun || instance.Released || p.cell(s).GetLost() {
		return
	}
	if attempt := instance.Membership.Attempt; attempt.Running() || attempt.GetPassed() {
		return
	}
	if p.reason(s) == stop.Reason && p.free(s, stop.Reason) {
		return
	}
	s.Retiring = slices.DeleteFunc(s.Retiring, func(other *model.Instance) bool { return other == instance })
	s.Current, instance.UnroutedAt, instance.Membership.Stop, instance.Membership.NamedFor = instance, 0, nil, 0
}

// release lets a cell signal a retiring instance once the routers have let go of it and it is prepared.
func (p *planner) release(s *model.Slot) {
	for _, instance := range s.Retiring {
		if instance.Released {
			continue
		}
		// A new server has the routers confirm again, which must not call off a command that is under way.
		drained, m := p.pass.Drained(instance), instance.Membership
		if !drained && m.Attempt == nil {
			continue
		}
		// One that has failed, or has left its volume, is past holding back.
		held := m.Stop != nil && instance == stopping(s) && (p.hookRuns() || !p.prepared(s, instance, drained))
		instance.Released = drained && !held
	}
}

// prepared runs before_remove and then before_stop, and reports whether both are over.
func (p *planner) prepared(s *model.Slot, instance *model.Instance, drained bool) bool {
	stop := instance.Membership.Stop
	if stop.Forced || stop.Prepared {
		return true
	}
	if stop.Reason == remove && !stop.Removed {
		if p.mustLeave(s) && !p.consult(instance, model.Purpose_PURPOSE_BEFORE_REMOVE, remove) {
			return false
		}
		stop.Removed, p.volume(s).Joined = true, false
	}
	// before_stop may itself make a member unready, so only its failure shows that there is nothing to prepare.
	// That is not noted, since the member may recover before it is released.
	attempt := instance.Membership.Attempt
	if !instance.Ready && stop.Begun && attempt != nil && !attempt.Running() && !attempt.Passed {
		return true
	}
	if !stop.Begun {
		// One that is not ready skips before_stop, so it must be released in this same pass, before it can recover.
		if !drained {
			return false
		}
		stop.Begun = true
		p.commitTo(s, instance)
		if !instance.Ready {
			return true
		}
	}
	done := p.consult(instance, model.Purpose_PURPOSE_BEFORE_STOP, stop.Reason)
	// A revision that brings a before_stop may yet come before the release.
	stop.Prepared = done && p.goalSpec.GetStateful().GetBeforeStop() != nil
	return done
}

// leaveVolume parts a member from a volume that an operator has discarded: after its exit, or at once if
// its cell is silent.
func (p *planner) leaveVolume(s *model.Slot) {
	silent := p.cell(s).GetLost()
	//mutant:leave-silent-cell
	if s.Member.GetDiscard() && (silent || !s.OnVolume().Assigned()) {
		p.abandon(s)
		p.release(s)
	}
}

func (p *planner) abandon(s *model.Slot) {
	if instance := s.OnVolume(); instance.Assigned() {
		p.force(s, instance, discard)
	}
	volume := p.volume(s)
	volume.State, volume.Ports = discarded, nil
	s.Member, s.Current, s.Crashes = &model.Member{Revision: s.Member.Revision, LeftCell: s.Member.Cell}, nil, 0
}

// vacate ends an extra member that has stopped and owes nothing.
func (p *planner) vacate(s *model.Slot) {
	if p.extra(s) && !s.OnVolume().Assigned() && !p.mustLeave(s) {
		p.reclaim(p.volume(s))
		s.Member, s.Current = nil, nil
	}
}
