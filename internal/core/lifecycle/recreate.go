package lifecycle

import (
	"iter"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

func (p *Pass) recreates(revision int32) bool {
	return p.SpecOf(revision).Strategy == model.Strategy_STRATEGY_RECREATE
}

// predecessors yields the instances that must have exited before the slot's current one starts.
func (p *Pass) predecessors(s *model.Slot) iter.Seq[*model.Instance] {
	return func(yield func(*model.Instance) bool) {
		if !p.recreates(s.Current.Revision) {
			return
		}
		for role, instance := range s.Instances() {
			if role != current && !instance.Overlap && !yield(instance) {
				return
			}
		}
	}
}

// drainWouldTakeDown reports whether moving this slot off its draining cell would stop the last instance
// of the app that serves, without the operator having allowed that.
func (p *planner) drainWouldTakeDown(s *slot) bool {
	c := s.Current
	if !c.MayServe() || !p.onCordonedCell(c) || p.Cell(c.Cell).AllowDowntime || !p.recreates(p.revisionAfter(s, c)) {
		return false
	}
	return !slices.ContainsFunc(p.slots, func(other *slot) bool { return other != s && other.Current.GetReady() })
}
