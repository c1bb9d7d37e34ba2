package members

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// spareVolumes keeps the data of an app that is scaled to zero, which had no member left to hand it to.
func (p *planner) spareVolumes() {
	if p.app.Instances > 0 || p.app.Deleted {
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
	if p.stored.Admitted() == 0 {
		return // It only seems deleted, and its members are still to come.
	}
	if p.wanted.GetStateful().GetRemoveVolumes() && v.GetState() == model.VolumeState_VOLUME_STATE_KEPT &&
		(!v.Spared || p.app.Deleted) {
		v.State = model.VolumeState_VOLUME_STATE_REMOVING
	}
}

// reclaimRest is reclaim for the volumes of a deleted app that no member had.
func (p *planner) reclaimRest() {
	if !p.app.Deleted {
		return
	}
	for _, v := range p.volumes {
		if !slices.ContainsFunc(p.slots, func(s *model.Slot) bool { return s.Uses(v.Id) }) {
			p.reclaim(v)
		}
	}
}
