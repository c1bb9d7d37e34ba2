package lifecycle

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// updateRouting notes on each instance that is not retiring whether routers or proxies send it traffic, from which
// commit on their tables may have it, and whether it is a last resort.
//
// An instance whose ready probe only times out may be busy with a long request. It leaves its routes while another
// instance is ready. Otherwise it stays as a last resort, since a request had better wait for it than be refused.
func (p *Pass) updateRouting(slots []*slot) {
	routed := p.App.Routed()
	//mutant:no-last-resort
	noneReady := !slices.ContainsFunc(slots, func(s *slot) bool { return s.KnownReady(p.Cell) })
	for _, s := range slots {
		for _, role := range activeRoles {
			instance := *s.holder(role)
			if instance == nil {
				continue
			}
			entersTables := routed && instance.MayServe() && instance.CarriedAt == 0
			lastResort := noneReady && instance.TimedOut
			if !entersTables && instance.AwaitPort == routed && instance.LastResort == lastResort {
				continue
			}
			s.edit()
			instance = *s.holder(role)
			instance.AwaitPort = routed
			instance.LastResort = lastResort
			if entersTables {
				instance.CarriedAt = p.Seq
			}
		}
	}
}

// UpdateRouting is updateRouting for the caller's own copies of all of the app's slots, which it changes.
func (p *Pass) UpdateRouting(copies []*model.Slot) {
	var slots []*slot
	for _, s := range copies {
		slots = append(slots, &slot{Slot: s, edited: true})
	}
	p.updateRouting(slots)
}
