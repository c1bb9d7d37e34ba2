package lifecycle

import (
	"cmp"
	"slices"

	"github.com/belay-run/belay/internal/model"
)

// deployPaused reports whether a pause keeps slots from the app's revision. The way back to the good
// revision is never paused.
func (p *planner) deployPaused() bool { return p.app.Paused && p.app.Revision != p.app.GoodRevision }

// revisionAfter picks the revision of a new instance. A paused deploy spreads to no further slot.
func (p *planner) revisionAfter(predecessor *model.Instance) int32 {
	if p.deployPaused() {
		return cmp.Or(predecessor.GetRevision(), p.app.GoodRevision, p.app.Revision)
	}
	return p.app.Revision
}

// prove makes the app's revision the good one, once it is ready in every slot and the routers send
// nothing new to what it replaced.
func (p *planner) prove() {
	if p.app.GoodRevision == p.app.Revision || p.app.Deleted {
		return
	}
	for _, s := range p.slots {
		if !p.wanted(s) {
			break
		}
		unconfirmed := slices.ContainsFunc(s.Retiring, func(i *model.Instance) bool {
			return i.Fallback != noRole && len(p.Routers.Behind(i.UnroutedAt)) > 0
		})
		if !s.Current.Ready || s.Current.Revision != p.app.Revision || unconfirmed {
			return
		}
	}
	p.editApp()
	p.app.GoodRevision = p.app.Revision
}

// failDeploy turns the app back if the slot's last crash was of a revision that has yet to prove itself.
// That makes the new instances due and the old ones not, and the usual rules do the rest.
func (p *planner) failDeploy(s *slot) {
	if s.LastCrash.Revision != p.app.Revision || p.app.Revision == p.app.GoodRevision {
		return
	}
	p.plan.Failure = s.LastCrash
	// With no good revision, one that serves is still better than one that cannot start.
	if back := cmp.Or(p.app.GoodRevision, s.Outgoing.GetRevision()); back != 0 && back != p.app.Revision {
		p.editApp()
		p.app.Revision = back
	}
}
