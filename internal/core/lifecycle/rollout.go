package lifecycle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// deployPaused reports whether a pause keeps slots from the app's revision. The way back to the good
// revision is never paused.
func (p *planner) deployPaused() bool { return p.app.Paused && p.app.Revision != p.app.GoodRevision }

// revisionAfter picks the revision of a new instance. A paused deploy spreads to no further slot, and
// a member's revision is for package members to change.
func (p *planner) revisionAfter(predecessor *model.Instance) int32 {
	if p.deployPaused() || p.app.Stateful {
		return cmp.Or(predecessor.GetRevision(), p.app.GoodRevision, p.app.Revision)
	}
	return p.app.Revision
}

// prove makes the app's revision the good one, once it is ready in every slot and the routers send
// nothing new to what it replaced. With no instance, nothing is proven.
func (p *planner) prove() {
	if p.app.GoodRevision == p.app.Revision || !slices.ContainsFunc(p.slots, p.wanted) {
		return
	}
	for _, s := range p.slots {
		if !p.wanted(s) {
			continue
		}
		unconfirmed := slices.ContainsFunc(s.Retiring, func(i *model.Instance) bool {
			return i.Fallback != noRole && len(p.Routers.Behind(i.UnroutedAt, p.app.Name)) > 0
		})
		if !s.Current.Ready || s.Current.Revision != p.app.Revision || unconfirmed {
			return
		}
	}
	p.editApp()
	p.app.GoodRevision = p.app.Revision
}

// faltering reports whether a slot gives cause to doubt a revision that has yet to prove itself: its
// instance of that revision has crashed, or has stopped being ready. Meanwhile no other slot is given to it.
func (p *planner) faltering(s *slot) bool {
	c := s.Current
	return p.app.Revision != p.app.GoodRevision && c.GetRevision() == p.app.Revision && !c.Ready &&
		(c.ReadyAt != nil || s.Crashes > 0)
}

// doubt reports whether any slot is faltering. The answer is kept, since each slot that waits asks.
func (p *planner) doubt() bool {
	if p.doubted == nil {
		p.doubted = new(slices.ContainsFunc(p.slots, p.faltering))
	}
	return *p.doubted
}

// failUnready fails a deploy whose instance was ready, and has then not been so for start_timeout.
func (p *planner) failUnready() {
	for _, s := range p.slots {
		if p.app.GoodRevision == 0 || !p.wanted(s) || !p.faltering(s) || s.Current.ReadyAt == nil {
			continue
		}
		if c, limit := s.Current, p.spec(p.app.Revision).StartTimeout.AsDuration(); p.lasted("unready "+c.Id, limit) {
			p.failDeploy(s, &model.Crash{
				Instance: c.Id, Index: s.Index, Revision: c.Revision, Cell: c.Cell, Time: p.stamp(),
				Reason: fmt.Sprintf("was ready, and then not for %s: %s", limit, c.Problem),
			})
		}
	}
}

// failDeploy turns the app back if the failure in a slot is of a revision that has yet to prove itself.
// That makes the new instances due and the old ones not, and the usual rules do the rest.
func (p *planner) failDeploy(s *slot, failure *model.Crash) {
	if failure.Revision != p.app.Revision || p.app.Revision == p.app.GoodRevision {
		return
	}
	p.plan.Failure = failure
	if p.app.Stateful {
		return // Its data may no longer suit the old revision.
	}
	// With no good revision, one that serves is still better than one that cannot start.
	if back := cmp.Or(p.app.GoodRevision, s.Outgoing.GetRevision()); back != 0 && back != p.app.Revision {
		p.editApp()
		p.app.Revision = back
	}
}
