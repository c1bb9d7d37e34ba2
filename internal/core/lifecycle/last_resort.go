package lifecycle

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// An instance whose ready probe only times out may be busy with a long request. It leaves its routes while another
// instance is ready. Otherwise it stays, since a request had better wait for it than be refused.

// NeedsLastResort reports whether none of an app's instances is known to be ready.
func NeedsLastResort(w World, slots []*model.Slot) bool {
	return !slices.ContainsFunc(slots, func(s *model.Slot) bool { return s.KnownReady(w.Cell) })
}

func (p *planner) markLastResorts() {
	//mutant:no-last-resort
	needed := !slices.ContainsFunc(p.slots, func(s *slot) bool { return s.KnownReady(p.Cell) })
	for _, s := range p.slots {
		for _, role := range activeRoles {
			instance := *s.holder(role)
			if kept := needed && instance.GetTimedOut(); kept != instance.GetLastResort() {
				s.edit()
				(*s.holder(role)).LastResort = kept
			}
		}
	}
}
