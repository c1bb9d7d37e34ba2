package api

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/lifecycle"
	"github.com/belay-run/belay/internal/members"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

func (s *service) ListEndpoints(ctx context.Context, r *apiv1.ListEndpointsRequest) (*apiv1.ListEndpointsResponse, error) {
	snapshot, token, response := s.writer.Snapshot(), callerOf(ctx).token, new(apiv1.ListEndpointsResponse)
	apps := appsFor(snapshot, token)
	if r.App != "" {
		app, err := control.FindAppFor(snapshot, token, r.App)
		if err != nil {
			return nil, err
		}
		apps = []*model.App{app}
	}
	for _, app := range apps {
		for _, route := range control.Routes(snapshot, app) {
			response.Endpoints = append(response.Endpoints, &apiv1.Endpoint{
				App: app.Name, Kind: apiv1.EndpointKind_ENDPOINT_KIND_INGRESS, Name: route.Text(), Address: route.Host, Wanted: true,
			})
		}
		response.Endpoints = append(response.Endpoints, memberEndpoints(snapshot, app)...)
	}
	return response, nil
}

func memberEndpoints(s *state.Snapshot, app *model.App) (views []*apiv1.Endpoint) {
	if !app.Stateful {
		return nil
	}
	spec := func(revision int32) *model.Spec { return s.Revision(app.Name, revision).Spec }
	whole := lifecycle.App{App: app, Slots: slices.Collect(s.Slots(app.Name))}
	for e := range s.EndpointsOf(app.Name) {
		view := &apiv1.Endpoint{App: app.Name, Kind: apiv1.EndpointKind(e.Kind), Name: e.Name}
		switch e.Kind {
		case model.EndpointKind_ENDPOINT_KIND_MEMBER:
			view.Address = net.JoinHostPort(e.Name, strconv.Itoa(int(e.Port)))
		case model.EndpointKind_ENDPOINT_KIND_HEADLESS:
			if peer := peerOf(s, s.Slot(app.Name, e.Index)); peer != nil {
				view.Address = net.JoinHostPort(peer.Ip, strconv.Itoa(int(peer.Ports[""])))
			}
		default:
			continue
		}
		view.Wanted, view.UsedBy = members.Wanted(app, spec(app.Revision), e), members.Users(whole, spec, e)
		views = append(views, view)
	}
	return views
}
