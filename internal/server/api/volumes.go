package api

import (
	"context"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

func (s *service) ListVolumes(ctx context.Context, r *apiv1.ListVolumesRequest) (*apiv1.ListVolumesResponse, error) {
	snapshot, token, response := s.writer.Snapshot(), tokenOf(ctx), new(apiv1.ListVolumesResponse)
	for v := range snapshot.Volumes() {
		if (r.App == "" || r.App == v.App) && auth.Reaches(token, v.App) {
			response.Volumes = append(response.Volumes, &apiv1.Volume{
				Id:        v.Id,
				App:       v.App,
				Index:     v.Index,
				Cell:      v.Cell,
				State:     volumeState(snapshot, v),
				CreatedAt: v.CreatedAt,
			})
		}
	}
	return response, nil
}

func volumeState(s *state.Snapshot, v *model.Volume) apiv1.VolumeState {
	switch {
	case v.State == model.VolumeState_VOLUME_STATE_REMOVING:
		return apiv1.VolumeState_VOLUME_STATE_REMOVING
	case v.State == model.VolumeState_VOLUME_STATE_DISCARDED:
		return apiv1.VolumeState_VOLUME_STATE_DISCARDED
	case s.Slot(v.App, v.Index).Uses(v.Id):
		return apiv1.VolumeState_VOLUME_STATE_USED
	default:
		return apiv1.VolumeState_VOLUME_STATE_UNUSED
	}
}

func (s *service) RemoveVolume(ctx context.Context, r *apiv1.RemoveVolumeRequest) (*apiv1.RemoveVolumeResponse, error) {
	return &apiv1.RemoveVolumeResponse{}, s.control.RemoveVolume(ctx, r.Id)
}

func statefulStatus(
	c *control.Controller, s *state.Snapshot, app *model.App, token *model.Token,
) *apiv1.StatefulStatus {
	whole := c.MemberStatus(s, app)
	if whole == nil {
		return nil
	}
	revision := s.Revision(app.Name, app.Revision)
	status := &apiv1.StatefulStatus{Spec: revision.Spec, Failing: revision.Failure != nil}
	status.Settled = whole.Settled
	status.OwedHooks = whole.PendingHooks
	if !seesValues(token) {
		status.Spec = views.Redactor{}.Spec(status.Spec)
	}
	for slot := range s.Slots(app.Name) {
		attempt := slot.OnVolume().GetMembership().GetAttempt()
		status.Failing = status.Failing || attempt.GetPurpose() == model.Purpose_PURPOSE_HOOK && attempt.Failures > 0
	}
	return status
}
