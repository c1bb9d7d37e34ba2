package images

import (
	"cmp"
	"slices"

	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/server/state"
)

// imageHistory is what an app has run from, as far as that bears on its next manifest.
type imageHistory struct {
	// live are the specs that an apply goes back to without a new revision. The present one is first.
	live []*model.Spec
	// others are those that its volumes remember of a deleted app, and those of the app that it is part of.
	others []*model.Spec
	// writer is the spec under which its volumes got their data, or nil.
	writer *model.Spec
}

func imageHistoryOf(s *state.Snapshot, m *model.Manifest) imageHistory {
	app := s.App(m.Name)
	h := imageHistory{live: revisions.ReusableSpecs(s, app)}
	if app.GetDeleted() {
		h.live = nil
	}
	if m.Spec.Stateful == nil {
		return h
	}
	good := s.Revision(m.Name, app.GetGoodRevision()).GetSpec()
	for volume := range s.VolumesOf(m.Name) {
		if volume.State != model.VolumeState_VOLUME_STATE_KEPT {
			continue
		}
		writers := []*model.Spec{good, volume.LastSpec, s.Revision(m.Name, app.GetRevision()).GetSpec()}
		h.writer = cmp.Or(h.writer, cmp.Or(writers...))
		if good == nil || app.Deleted {
			h.others = append(h.others, volume.LastSpec)
		}
	}
	h.others = append(h.others, revisions.ReusableSpecs(s, s.App(m.Spec.Stateful.PartOf))...)
	return h
}

// withImage returns the first spec whose image has this name, however that is spelt, or nil.
func (h imageHistory) withImage(name string) *model.Spec {
	for _, spec := range slices.Concat(h.live, h.others) {
		if spec.GetImage().GetDigest() != "" && registry.SameName(spec.Image.Name, name) {
			return spec
		}
	}
	return nil
}

// hasTemplate reports whether applying a spec, whose digest is set, changes at most the policy.
func (h imageHistory) hasTemplate(spec *model.Spec) bool {
	return slices.ContainsFunc(h.live, func(live *model.Spec) bool { return model.KeepsTemplate(live, spec) })
}
