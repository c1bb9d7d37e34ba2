package lifecycle

import (
	"iter"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// defaultDrainTimeout is what a spec has if its manifest has none. A manifest that spells it out has not chosen one.
const defaultDrainTimeout = time.Minute

// Gap is what routers are told of the slots that have given up one instance before the next is ready.
type Gap struct {
	// Restarting has the indices of the slots whose next instance is on its way, and follows no crash.
	Restarting []int32
	// Blocking has the IDs of the retiring instances that must exit before their successors start, unless a user
	// chose their drain_timeout. Where nothing else serves, a router closes their streams early.
	Blocking []string
}

// GapOf returns an app's gap. Spec gives the spec of one of its revisions.
func GapOf(app *model.App, slots iter.Seq[*model.Slot], spec func(revision int32) *model.Spec) Gap {
	var gap Gap
	if app.Guest {
		return gap
	}
	for s := range slots {
		//mutant:cut-without-successor
		if s.Index >= app.Instances {
			continue
		}
		if arrives(app, s) && !followsCrash(s) {
			gap.Restarting = append(gap.Restarting, s.Index)
		}
		for _, instance := range s.Retiring {
			if !blocks(s, instance, spec) {
				continue
			}
			//mutant:ignore-drain-timeout
			if spec(instance.Revision).DrainTimeout.AsDuration() == defaultDrainTimeout {
				gap.Blocking = append(gap.Blocking, instance.Id)
			}
		}
	}
	return gap
}

// followsCrash reports whether a slot's current instance was made to replace one that had crashed.
func followsCrash(s *model.Slot) bool {
	return s.Current != nil && s.Crashes > 0 && !s.LastCrash.GetTime().AsTime().Before(s.Current.CreatedAt.AsTime())
}

// blocks reports whether a slot's next instance waits for the exit of a retiring one.
func blocks(s *model.Slot, instance *model.Instance, spec func(revision int32) *model.Spec) bool {
	if instance.Membership != nil {
		//mutant:member-waits-for-streams
		return instance == s.OnVolume()
	}
	next := s.Current
	return next != nil && !next.Assigned() && !instance.Overlap &&
		spec(next.Revision).Strategy == model.Strategy_STRATEGY_RECREATE
}
