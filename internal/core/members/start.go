package members

import (
	"maps"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// recoveryTime is the least time that a member which has served gets to turn ready again, before it counts as broken.
const recoveryTime = 10 * time.Second

// due reports whether an instance should be restarted, sooner or later.
func (p *planner) due(instance *model.Instance) bool {
	return instance.Mark != model.Mark_MARK_UNSPECIFIED || p.outdated(instance)
}

// dueNow is due, without what a pause holds back.
func (p *planner) dueNow(s *model.Slot, instance *model.Instance) bool {
	return instance.Mark != model.Mark_MARK_UNSPECIFIED && !p.App.Paused ||
		p.Restarts().Needed(instance, p.Target(s, instance).Revision)
}

// anyUnhealthy reports whether some member is being stopped, or is not ready although it is up to date. The rollout
// itself may then be why other members are not ready.
func (p *planner) anyUnhealthy() bool {
	return slices.ContainsFunc(p.slots, func(s *model.Slot) bool {
		c := s.Current
		return beingStopped(s) || !p.extra(s) && c != nil && !c.Ready && !p.due(c)
	})
}

// keepsGoodRevision reports whether a member that is due and not ready stays on the good revision for now. So a bad
// revision takes only one member down, even if others then lose their quorum or happen to crash.
func (p *planner) keepsGoodRevision(s *model.Slot, unhealthy bool) bool {
	c := s.Current
	if p.crashLooping(s) || p.Restarts().Between(p.App.GoodRevision, c.Revision) {
		return false
	}
	// A member that missed a peer shows that it has recovered only at its next probes.
	limit := max(recoveryTime, 3*p.SpecOf(c.Revision).GetReady().GetEvery().AsDuration())
	return unhealthy || c.ReadyAt != nil && !p.Elapsed("unready "+c.Id, limit)
}

// start gives each member that has no instance its next one, and hands those that have room to their cells.
func (p *planner) start() {
	if p.inactive {
		return // Its revision may never have been released.
	}
	for _, s := range p.slots {
		if s.Member != nil && s.Current == nil && s.OnVolume() == nil {
			revision := s.Member.Revision
			if p.SpecOf(revision) == nil {
				revision = p.goal
			}
			s.Current = p.NewInstance(revision)
		}
	}
	unhealthy := p.anyUnhealthy()
	for _, s := range p.slots {
		if s.Current == nil || s.Current.Assigned() {
			continue
		}
		p.updateUnstarted(s, unhealthy)
		p.endBackoff(s)
		if s.Current.State == pending && s.Current.Cell != "" {
			p.launch(s)
		}
	}
}

// updateUnstarted brings an instance that has not started up to date.
func (p *planner) updateUnstarted(s *model.Slot, unhealthy bool) {
	c := s.Current
	if p.Target(s, c).Held {
		return
	}
	switch {
	case c.Cell != "": // It has room, and is about to start.
	case p.outdated(c) && !p.keepsGoodRevision(s, unhealthy):
		s.Current = p.NewInstance(p.goal)
		s.Crashes = 0
		Trigger(p.App, model.Occasion_OCCASION_ROLLOUT, p.Seq)
	case c.Mark != model.Mark_MARK_UNSPECIFIED:
		s.Current = p.NewInstance(c.Revision)
	}
	c = s.Current
	if c.Revision != p.goal && !p.outdated(c) {
		// It may have been a live file that kept it from starting, so it gets a fresh try.
		c.Revision = p.goal
		c.State = pending
		c.RetryAt = nil
		s.Crashes = 0
	}
}

// launch hands a placed instance to its cell. Its live files count as applied, since it starts with them.
func (p *planner) launch(s *model.Slot) {
	c := s.Current
	p.Assign(c)
	c.Membership = &model.Membership{
		Volume:  s.Member.Volume,
		Applied: p.SpecOf(c.Revision).LiveFiles(),
		StandIn: p.extra(s) && p.crashLooping(s),
	}
	s.Member.Revision = c.Revision
	s.Member.StoodIn = c.Membership.StandIn
	// A member that is never ready skips before_remove, but its peers may have given it data all the same.
	if v := p.volume(s); !v.Joined && p.goalSpec.GetStateful().GetBeforeRemove() != nil {
		v.Spared = true
	}
}

// updateInPlace moves a running member that needs no restart to the app's goal, so that its cell rewrites the live
// files. They stay as they are while a hook runs.
func (p *planner) updateInPlace(s *model.Slot) {
	c := s.Current
	if !c.Assigned() || p.Target(s, c).Held || p.outdated(c) {
		return
	}
	//mutant:rewrite-files-during-hook
	if runsHook(c) {
		return
	}
	s.Member.Revision = p.goal
	if c.Revision == p.goal {
		return
	}
	had, digests := p.SpecOf(c.Revision).LiveFiles(), p.goalSpec.LiveFiles()
	if c.ReadyAt == nil {
		// It may start with either content, so a rollback must run the hook too.
		maps.DeleteFunc(c.Membership.Applied, func(path, digest string) bool { return digests[path] != digest })
	}
	for path, digest := range digests {
		if had[path] != digest {
			set(&c.Membership.RewrittenIn, path, p.Seq) // The file gets the present values of its secrets.
		}
	}
	c.Revision = p.goal
}
