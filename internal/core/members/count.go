package members

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
)

// CheckCount refuses a count that is too large for a stateful app, that would remove a member which it cannot do
// without, or that differs from a fixed one.
// The spec is the one that the app is to have, and the app need not exist yet.
func CheckCount(s State, name string, spec *model.Spec, instances int32) error {
	if spec.Stateful != nil && instances > model.MaxMembers {
		return refusal.Invalid("a stateful app has at most %d members, not %d", model.MaxMembers, instances)
	}
	if why := spec.GetStateful().GetFixedCount(); why != "" {
		return checkFixedCount(s, name, instances, why)
	}
	app := s.App(name)
	why := spec.GetStateful().GetNoScaleDown()
	if why == "" || app.GetDeleted() || instances >= app.GetInstances() {
		return nil
	}
	for _, slot := range slices.Backward(slices.Collect(s.Slots(name))) {
		if slot.Index >= instances && VolumeOf(s, slot).GetJoined() {
			return refusal.Conflict("%s cannot go down to %d, since %s has joined it: %s",
				name, instances, slot.Name(), why)
		}
	}
	return nil
}

func checkFixedCount(s State, name string, instances int32, why string) error {
	if app := s.App(name); app != nil && !app.Deleted {
		if instances != app.Instances {
			return refusal.Conflict("%s cannot go from %d to %d: %s", name, app.Instances, instances, why)
		}
		return nil
	}
	var had int32
	for volume := range s.VolumesOf(name) {
		if volume.State == kept {
			had = max(had, volume.Index+1)
		}
	}
	if had != 0 && had != instances {
		return refusal.Conflict("%s cannot have %d members, since it would get the volumes of an "+
			"earlier %d; keep that count, or remove them with `belay volume rm`", name, instances, had)
	}
	return nil
}
