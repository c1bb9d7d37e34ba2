package members

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// spareVolumes keeps the data of an app that is scaled to zero, which had no member left to hand it to.
func (p *planner) spareVolumes() {
	if p.instances > 0 || p.inactive {
		return
	}
	for _, s := range p.slots {
		if v := p.volume(s); v != nil {
			v.Spared = true
		}
	}
}

// reclaim has a volume removed whose member has gone, if the app asks for that.
func (p *planner) reclaim(v *model.Volume) {
	if p.app.EffectiveRevision() == 0 {
		return // It only seems deleted, and its members are still to come.
	}
	if p.goalSpec.GetStateful().GetRemoveVolumes() && v.GetState() == kept &&
		(!v.Spared || p.inactive) {
		v.State = removing
	}
}

// reclaimRest is reclaim for the volumes of a deleted app that no member had.
func (p *planner) reclaimRest() {
	if !p.inactive {
		return
	}
	for _, v := range p.volumes {
		if !slices.ContainsFunc(p.slots, func(s *model.Slot) bool { return s.Uses(v.Id) }) {
			p.reclaim(v)
		}
	}
}
