package members

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// protectVolumes keeps the data of an app that is scaled to zero, since no member was left to hand it to.
func (p *planner) protectVolumes() {
	if p.instances > 0 || p.inactive {
		return
	}
	for _, s := range p.slots {
		if v := p.volume(s); v != nil {
			v.Spared = true
		}
	}
}

// removeVolume has a cell remove a volume whose member has gone, if the app asks for that.
func (p *planner) removeVolume(v *model.Volume) {
	if p.App.EffectiveRevision() == 0 {
		return // It is inactive only until its first release, and its members will want the volumes.
	}
	if p.goalSpec.GetStateful().GetRemoveVolumes() && v.GetState() == kept && (!v.Spared || p.inactive) {
		v.State = removing
	}
}

// removeUnusedVolumes is removeVolume for those volumes of a deleted app that no member has.
func (p *planner) removeUnusedVolumes() {
	if !p.inactive {
		return
	}
	for _, v := range p.volumes {
		if !slices.ContainsFunc(p.slots, func(s *model.Slot) bool { return s.Uses(v.Id) }) {
			p.removeVolume(v)
		}
	}
}
