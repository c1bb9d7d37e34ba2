package api

import (
	"context"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/server/api/views"
)

func (s *service) ListVolumes(ctx context.Context, r *apiv1.ListVolumesRequest) (*apiv1.ListVolumesResponse, error) {
	snapshot := s.writer.Snapshot()
	token := tokenOf(ctx)
	response := new(apiv1.ListVolumesResponse)
	shown := views.AppFilter(token, r.App)
	for v := range snapshot.Volumes() {
		if shown(v.App) {
			response.Volumes = append(response.Volumes, &apiv1.Volume{
				Id:        v.Id,
				App:       v.App,
				Index:     v.Index,
				Cell:      v.Cell,
				State:     views.VolumeState(snapshot, v),
				CreatedAt: v.CreatedAt,
			})
		}
	}
	return response, nil
}

func (s *service) RemoveVolume(ctx context.Context, r *apiv1.RemoveVolumeRequest) (*apiv1.RemoveVolumeResponse, error) {
	return &apiv1.RemoveVolumeResponse{}, s.commands.RemoveVolume(ctx, r.Id)
}
