package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/routes"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/lookup"
)

func (s *service) ListEndpoints(
	ctx context.Context, r *apiv1.ListEndpointsRequest,
) (*apiv1.ListEndpointsResponse, error) {
	snapshot := s.writer.Snapshot()
	token := tokenOf(ctx)
	response := new(apiv1.ListEndpointsResponse)
	// An internal endpoint may outlive its app.
	var internal []*apiv1.Endpoint
	shown := views.AppFilter(token, r.App)
	for e := range snapshot.Endpoints() {
		if e.Internal() && shown(e.App) {
			internal = append(internal, views.InternalEndpoint(snapshot, token, e))
		}
	}
	if r.App != "" && len(internal) == 0 {
		if _, err := lookup.AppFor(snapshot, token, r.App); err != nil {
			return nil, err
		}
	}
	for app := range snapshot.Apps() {
		if !shown(app.Name) {
			continue
		}
		for _, route := range routes.Served(snapshot, app) {
			response.Endpoints = append(response.Endpoints, views.IngressEndpoint(app, route))
		}
		response.Endpoints = append(response.Endpoints, views.MemberEndpoints(snapshot, app)...)
	}
	response.Endpoints = append(response.Endpoints, internal...)
	slices.SortStableFunc(response.Endpoints, func(a, b *apiv1.Endpoint) int { return cmp.Compare(a.App, b.App) })
	return response, nil
}
