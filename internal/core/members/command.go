package members

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

// Restart makes the members in the given slots due for a restart, and forgets their crashes. With now, they are
// unrouted at once and no guard runs, but each still exits before it starts again.
func Restart(w lifecycle.World, app App, now bool) lifecycle.Plan {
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
			p.forceStop(s, instance, restart)
		}
	}
	return p.finish()
}

// Discard returns a copy of a slot whose member is allowed to leave its volume, or is no longer.
func Discard(stored *model.Slot, allow bool) *model.Slot {
	s := proto.CloneOf(stored)
	s.Member.Discard = allow
	return s
}

// Forget discards the volumes that an app's members have on a cell that will not return, and removes their
// instances there.
func Forget(w lifecycle.World, app App, cell string) lifecycle.Plan {
	p := newPlanner(w, app, nil)
	for i, s := range p.slots {
		if s.Member.GetCell() == cell {
			p.discardVolume(s)
		}
		gone := lifecycle.Forget(w, lifecycle.App{App: p.App, Slots: []*model.Slot{s}}, cell)
		if len(gone.Slots) > 0 {
			p.slots[i] = gone.Slots[0]
			p.plan.Holds = append(p.plan.Holds, gone.Holds...)
		}
	}
	return p.finish()
}
