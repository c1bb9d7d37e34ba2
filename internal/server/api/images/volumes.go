package images

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/core/model"
)

// checkVolumes refuses a new revision that would lose data. It returns a warning if it had to let one pass unchecked.
// unreachable is the failure of the registry, if that is known to be out of order.
func (p *pinner) checkVolumes(
	ctx context.Context, spec *model.Spec, history imageHistory, unreachable error,
) (string, error) {
	// An operator's kind puts its data in the volume itself, and its documents have no scratch.
	if spec.Stateful.GetOrigin() != "" || history.hasTemplate(spec) {
		return "", nil
	}
	var builds []model.ImageSettings
	err := unreachable
	if err == nil {
		builds, err = p.settings(ctx, spec.Image)
	}
	if err != nil && keepsSameData(spec, history.withImage(spec.Image.Name)) {
		return fmt.Sprintf("its image's VOLUMEs were not checked: %v", err), nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot read which VOLUMEs its image declares: %w", err)
	}
	for _, build := range builds {
		if err := spec.CheckVolumes(build); err != nil {
			return "", err
		}
		if err := p.checkVolumeStays(ctx, spec, build, history.writer); err != nil {
			return "", err
		}
	}
	return "", nil
}

// keepsSameData reports whether a spec loses nothing that an earlier one, which may be nil, has kept.
func keepsSameData(spec, earlier *model.Spec) bool {
	if earlier == nil || spec.Image.Digest != earlier.Image.Digest {
		return false
	}
	var unknown model.ImageSettings
	return spec.Stateful.GetVolume() == earlier.Stateful.GetVolume() &&
		slices.Equal(model.WithDefaults(spec).Image.Scratch, earlier.Image.Scratch) &&
		(spec.UsesVolume(unknown) || !earlier.UsesVolume(unknown))
}

// checkVolumeStays refuses an image that would have the members' volumes elsewhere than writer had them.
func (p *pinner) checkVolumeStays(
	ctx context.Context, spec *model.Spec, build model.ImageSettings, writer *model.Spec,
) error {
	if writer.GetImage() == nil || !spec.FollowsImage(build) {
		return nil
	}
	if was := writer.Stateful.GetVolume(); was != "" {
		return spec.CheckVolumeStays(build, was)
	}
	earlier := &model.Image{Name: writer.Image.Name, Digest: writer.Image.Digest, PullSecret: writer.Image.PullSecret}
	builds, err := p.settings(ctx, earlier)
	if err != nil && registry.SameRegistry(earlier.Name, spec.Image.Name) { // Its credentials may have been replaced.
		earlier.PullSecret = spec.Image.PullSecret
		builds, err = p.settings(ctx, earlier)
	}
	if err != nil {
		return fmt.Errorf("cannot tell whether its last image had its data in the same place: %w; "+
			"to go ahead, set `volume` to the folder that has its data", err)
	}
	var moved error
	for _, earlierBuild := range builds {
		was, undecided := writer.VolumePath(earlierBuild)
		if undecided != nil { // No member has started.
			continue
		}
		moved = spec.CheckVolumeStays(build, was)
		if moved == nil {
			break
		}
	}
	return moved
}
