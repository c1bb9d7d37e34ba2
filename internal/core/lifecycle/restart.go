package lifecycle

import (
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// Restart makes every instance in the given slots due for a handover, and forgets their crashes.
func Restart(w World, app App) Plan {
	p := newPlanner(w, app)
	for _, s := range p.slots {
		s.edit()
		s.Crashes = 0
		for role, instance := range s.Instances() {
			if role != retiring || instance.Fallback != noRole {
				instance.Mark = model.Mark_MARK_RESTART
				instance.MoveTo = ""
			}
		}
	}
	return p.finish()
}

// RestartNow unroutes every instance in the given slots, and starts the replacements without awaiting
// the exits. The signals still wait for the routers.
func RestartNow(w World, app App) Plan {
	p := newPlanner(w, app)
	for _, s := range p.slots {
		if !p.wanted(s) {
			continue
		}
		predecessor := s.Current
		s.edit()
		p.retireAll(s)
		for _, instance := range s.Retiring {
			instance.Overlap = true
		}
		p.createCurrent(s, predecessor)
		s.Crashes = 0
	}
	return p.finish()
}

// Retire is RestartNow for a slot's current instance alone. An outgoing or suspect instance keeps serving.
func Retire(w World, app *model.App, stored *model.Slot) Plan {
	p := newPlanner(w, App{App: app, Slots: []*model.Slot{stored}})
	s := p.slots[0]
	if old := p.retire(s, current); old != nil {
		old.Overlap = true
		p.createCurrent(s, old)
		s.Crashes = 0
	}
	return p.finish()
}

// Movable reports whether a rebalance may move the slot's instance: it serves, nothing else is under way
// for it, and its app stays up meanwhile.
func Movable(w World, app *model.App, stored *model.Slot) bool {
	p := planner{Pass: NewPass(w, App{App: app}, nil)}
	c := stored.Current
	return c.GetReady() && !app.Stateful && !stored.HandingOver && !app.Paused && !p.due(c) && !p.recreates(c.Revision)
}

// Move returns the slot with its instance due for a handover to another cell.
func Move(stored *model.Slot, cell string) *model.Slot {
	s := proto.CloneOf(stored)
	s.Current.Mark = model.Mark_MARK_REBALANCE
	s.Current.MoveTo = cell
	return s
}
