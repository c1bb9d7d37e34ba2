package members

import (
	"slices"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/rollout"
)

// Reconcile takes every step that is due in an app. Applied to its own result, it plans nothing more.
// Each call of newPort must return another free port for an endpoint, or zero if there is none.
func Reconcile(
	w lifecycle.World, app App, timers lifecycle.Timers, newPort func() int32,
) (lifecycle.Plan, lifecycle.Watch) {
	p := newPlanner(w, app, timers)
	p.addMissingSlots()
	p.spareVolumes()
	for _, s := range p.slots {
		p.followCell(s)
		p.noteReady(s)
		p.credit(s)
	}
	p.dropBroken()
	for _, s := range p.slots {
		p.takeBack(s)
	}
	p.stopNext()
	for _, s := range p.slots {
		p.release(s)
		p.leaveVolume(s)
		p.vacate(s)
	}
	p.reclaimRest()
	p.start()
	p.tendEndpoints(newPort)
	for _, s := range p.slots {
		p.giveLiveParts(s)
	}
	p.runHooks()
	p.prove()
	lastResort := lifecycle.NeedsLastResort(w, p.slots)
	for _, s := range p.slots {
		p.dropUnasked(s)
		for role, instance := range s.Instances() {
			if role != model.Role_ROLE_RETIRING {
				lifecycle.FollowRoutes(p.app, instance, p.Seq)
				instance.LastResort = lastResort && instance.TimedOut
			}
		}
	}
	return p.finish(), p.pass.Watch()
}

// addMissingSlots gives each wanted index a member, on the volume that was last its own if that is kept.
func (p *planner) addMissingSlots() {
	for index := range p.instances {
		if int(index) == len(p.slots) || p.slots[index].Index != index {
			p.slots = slices.Insert(p.slots, int(index), &model.Slot{App: p.app.Name, Index: index})
		}
		s := p.slots[index]
		if s.Member != nil {
			continue
		}
		s.Member, s.Crashes = new(model.Member), 0
		for _, v := range p.volumes {
			if v.Index == index && v.State == kept {
				s.Member.Volume, s.Member.Cell = v.Id, v.Cell
			}
		}
		if !p.owes(model.Occasion_OCCASION_CREATE) {
			p.occasion(model.Occasion_OCCASION_SCALE_UP)
		}
	}
}

// followCell makes a member suspect while its cell is silent. It stays routed, and nothing replaces it,
// since it may still have its volume open.
func (p *planner) followCell(s *model.Slot) {
	switch lost := p.cell(s).GetLost(); {
	case lost && s.Current.Assigned():
		s.Current, s.Suspect = nil, s.Current
	case !lost && s.Suspect != nil:
		s.Current, s.Suspect = s.Suspect, nil
	}
}

func (p *planner) noteReady(s *model.Slot) {
	if s.Current.GetReady() {
		v := p.volume(s)
		v.Joined, v.Spared, s.Member.LeftCell = true, v.Spared && p.extra(s), ""
	}
}

// prove makes the app's revision the good one once it is settled and owes nothing.
func (p *planner) prove() {
	if p.settled() && len(p.debts()) == 0 {
		p.app = rollout.Prove(p.app)
	}
}

// settled does not go by the count of ready members, which is full between two steps of a rollout.
func (p *planner) settled() bool {
	members := int32(0)
	for _, s := range p.slots {
		if s.Member == nil {
			continue // All that is left of it is an instance on a volume that was discarded.
		}
		//mutant:ready-is-settled
		if !s.Current.GetReady() || p.due(s.Current) || p.reason(s) != noReason {
			return false
		}
		members++
	}
	return members == p.instances && !p.inactive
}
