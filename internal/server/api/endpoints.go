package api

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/state"
)

func (s *service) ListEndpoints(
	ctx context.Context, r *apiv1.ListEndpointsRequest,
) (*apiv1.ListEndpointsResponse, error) {
	snapshot, token, response := s.writer.Snapshot(), callerOf(ctx).token, new(apiv1.ListEndpointsResponse)
	// An internal endpoint may outlive its app.
	var internal []*apiv1.Endpoint
	for e := range snapshot.Endpoints() {
		if e.Internal() && (r.App == "" || r.App == e.App) && control.Reaches(token, e.App) {
			internal = append(internal, internalEndpoint(snapshot, token, e))
		}
	}
	apps := appsFor(snapshot, token)
	if r.App != "" {
		if _, err := control.FindAppFor(snapshot, token, r.App); err != nil && len(internal) == 0 {
			return nil, err
		}
		apps = slices.DeleteFunc(apps, func(app *model.App) bool { return app.Name != r.App })
	}
	for _, app := range apps {
		for _, route := range control.Routes(snapshot, app) {
			response.Endpoints = append(response.Endpoints, ingressEndpoint(app, route))
		}
		response.Endpoints = append(response.Endpoints, memberEndpoints(snapshot, app)...)
	}
	response.Endpoints = append(response.Endpoints, internal...)
	slices.SortStableFunc(response.Endpoints, func(a, b *apiv1.Endpoint) int { return cmp.Compare(a.App, b.App) })
	return response, nil
}

func ingressEndpoint(app *model.App, route *model.Route) *apiv1.Endpoint {
	view := &apiv1.Endpoint{
		App:     app.Name,
		Kind:    apiv1.EndpointKind_ENDPOINT_KIND_INGRESS,
		Name:    route.Text(),
		Address: route.Host,
		Wanted:  true,
	}
	if route.TcpPort != 0 {
		view.Address = net.JoinHostPort("", strconv.Itoa(int(route.TcpPort)))
	}
	return view
}

// internalEndpoint names only the users that a token reaches.
func internalEndpoint(s *state.Snapshot, token *model.Token, e *model.Endpoint) *apiv1.Endpoint {
	view := &apiv1.Endpoint{
		App: e.App, Kind: apiv1.EndpointKind_ENDPOINT_KIND_INTERNAL, Name: control.EndpointName(e),
		Address: net.JoinHostPort("", strconv.Itoa(int(e.Port))), Wanted: len(control.WantedBy(s, e.Reference())) > 0,
	}
	for referrer := range s.Referrers(e.Reference()) {
		if control.Reaches(token, referrer.App) {
			view.UsedBy = append(view.UsedBy, control.Holders(s, referrer)...)
		}
	}
	slices.Sort(view.UsedBy)
	view.UsedBy = slices.Compact(view.UsedBy)
	return view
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
