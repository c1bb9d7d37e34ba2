package members

import (
	"maps"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// recovery is the least time that a member which has served gets to turn ready again, before it counts as broken.
const recovery = 10 * time.Second

// due reports whether an instance should be restarted, sooner or later.
func (p *planner) due(instance *model.Instance) bool {
	return instance.Mark != model.Mark_MARK_UNSPECIFIED || p.outdated(instance)
}

// dueNow is due, without what a pause holds back.
func (p *planner) dueNow(s *model.Slot, instance *model.Instance) bool {
	return instance.Mark != model.Mark_MARK_UNSPECIFIED && !p.app.Paused ||
		p.restarts.Needed(instance, p.target(s, instance).Revision)
}

// doubt reports whether some member is being stopped, or is not ready although it is as it should be. What
// ails the others may then be the change itself.
func (p *planner) doubt() bool {
	for _, s := range p.slots {
		if stopping(s).GetMembership().GetStop() != nil || !p.extra(s) && s.Current != nil && !s.Current.Ready &&
			!p.due(s.Current) {
			return true
		}
	}
	return false
}

// spared reports whether a member that is due and not ready keeps its good revision while there is doubt.
// So a bad revision takes one member down, even if others then lose their quorum or happen to crash.
func (p *planner) spared(s *model.Slot, doubt bool) bool {
	c := s.Current
	if p.hopeless(s) || p.restarts.Between(p.app.GoodRevision, c.Revision) {
		return false
	}
	// One that missed a peer notices its return only at its next probes.
	return doubt || c.ReadyAt != nil && !p.pass.Lasted("unready "+c.Id,
		max(recovery, 3*p.spec(c.Revision).Ready.Every.AsDuration()))
}

// start gives each member that has no instance its next one, and hands those that have room to their cells.
func (p *planner) start() {
	if p.inactive {
		return // Its revision may never have been released.
	}
	for _, s := range p.slots {
		if s.Member != nil && s.Current == nil && s.OnVolume() == nil {
			revision := s.Member.Revision
			if p.spec(revision) == nil {
				revision = p.goal
			}
			p.succeed(s, revision)
		}
	}
	doubt := p.doubt()
	for _, s := range p.slots {
		if s.Current == nil || s.Current.Assigned() {
			continue
		}
		p.refresh(s, doubt)
		p.endBackoff(s)
		if s.Current.State == pending && s.Current.Cell != "" {
			p.launch(s)
		}
	}
}

func (p *planner) succeed(s *model.Slot, revision int32) {
	s.Current = &model.Instance{Id: p.NewID(), Revision: revision, State: pending, CreatedAt: timestamppb.New(p.Now)}
}

// refresh brings an instance that has not started up to date.
func (p *planner) refresh(s *model.Slot, doubt bool) {
	c := s.Current
	if p.target(s, c).Held {
		return
	}
	switch {
	case c.Cell != "":
	case p.outdated(c) && !p.spared(s, doubt):
		p.succeed(s, p.goal)
		s.Crashes = 0
		p.occasion(model.Occasion_OCCASION_ROLLOUT)
	case c.Mark != model.Mark_MARK_UNSPECIFIED:
		p.succeed(s, c.Revision)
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

// launch counts the live files as applied, since the member boots with them.
func (p *planner) launch(s *model.Slot) {
	c := s.Current
	if p.MayHaveRun(c.Id) {
		c.Id = p.NewID()
	}
	c.State, c.AssignedIn = starting, p.Seq
	c.Membership = &model.Membership{
		Volume:  s.Member.Volume,
		Applied: p.spec(c.Revision).LiveFiles(),
		StandIn: p.extra(s) && p.hopeless(s),
	}
	s.Member.Revision, s.Member.StoodIn = c.Revision, c.Membership.StandIn
	// A member that is never ready skips before_remove, but its peers may have given it data all the same.
	if v := p.volume(s); !v.Joined && p.goalSpec.GetStateful().GetBeforeRemove() != nil {
		v.Spared = true
	}
}

// giveLiveParts moves a running member that is up to date to the app's revision, which has its cell
// rewrite the live files. They stay as they are under a hook.
func (p *planner) giveLiveParts(s *model.Slot) {
	c := s.Current
	if !c.Assigned() || p.target(s, c).Held || p.outdated(c) {
		return
	}
	//mutant:rewrite-files-during-hook
	if runsHook(c) {
		return
	}
	if c.ReadyAt == nil && c.Revision != p.goal {
		// It may boot with either content, so going back owes the hook too.
		digests := p.goalSpec.LiveFiles()
		maps.DeleteFunc(c.Membership.Applied, func(path, digest string) bool { return digests[path] != digest })
	}
	if c.Revision != p.goal {
		p.noteRewritten(c)
	}
	c.Revision, s.Member.Revision = p.goal, p.goal
}

// noteRewritten records the live files that differ in the app's revision, and so get the secrets' present values.
func (p *planner) noteRewritten(c *model.Instance) {
	had := p.spec(c.Revision).LiveFiles()
	for path, digest := range p.goalSpec.LiveFiles() {
		if had[path] == digest {
			continue
		}
		if c.Membership.RewrittenIn == nil {
			c.Membership.RewrittenIn = map[string]uint64{}
		}
		c.Membership.RewrittenIn[path] = p.Seq
	}
}
