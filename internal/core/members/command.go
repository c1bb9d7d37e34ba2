package members

import (
	"slices"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// Restart makes the members in the given slots due for a restart, and forgets their crashes. With now they
// are unrouted at once and nothing is asked, but each still exits before it starts again.
func Restart(w World, app App, now bool) Plan {
	p := newPlanner(w, app, nil)
	for _, s := range p.slots {
		if p.extra(s) {
			continue
		}
		s.Crashes = 0
		for _, instance := range s.Instances() {
			if !instance.Released {
				instance.Mark = model.Mark_MARK_RESTART
			}
		}
		if instance := s.OnVolume(); now && instance.Assigned() {
			p.force(s, instance, restart)
		}
	}
	return p.finish()
}

// Discard allows a member to leave its volume, or takes that back.
func Discard(w World, app App, index int32, allow bool) Plan {
	p := newPlanner(w, app, nil)
	p.slot(index).Member.Discard = allow
	return p.finish()
}

// Forget parts an app's members from a cell that will not return, and removes their instances there.
func Forget(w World, app App, cell string) Plan {
	p := newPlanner(w, app, nil)
	for i, s := range p.slots {
		if s.Member.GetCell() == cell {
			p.abandon(s)
		}
		gone := lifecycle.Forget(w.World, lifecycle.App{App: p.app, Slots: []*model.Slot{s}}, cell)
		if len(gone.Slots) > 0 {
			p.slots[i], p.plan.Holds = gone.Slots[0], append(p.plan.Holds, gone.Holds...)
		}
	}
	return p.finish()
}

// NeedsDowntime reports whether all the members that serve are on one cell.
func NeedsDowntime(app lifecycle.App, cell string) bool {
	serves := func(there bool) bool {
		return slices.ContainsFunc(app.Slots, func(s *model.Slot) bool {
			return s.Current.GetReady() && (s.Current.Cell == cell) == there
		})
	}
	return serves(true) && !serves(false)
}

// Joined returns the highest of an app's members from an index on that has been ready on its volume, or nil.
func Joined(w World, app App, from int32) *model.Slot {
	p := newPlanner(w, app, nil)
	for _, s := range slices.Backward(p.slots) {
		if s.Index >= from && p.volume(s).GetJoined() {
			return s
		}
	}
	return nil
}
