package views

import (
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/members"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/references"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/endpoints"
	"github.com/belay-run/belay/internal/server/state"
)

// IngressEndpoint shows one of an app's routes as an endpoint.
func IngressEndpoint(app *model.App, route *model.Route) *apiv1.Endpoint {
	view := &apiv1.Endpoint{
		App:     app.Name,
		Kind:    apiv1.EndpointKind_ENDPOINT_KIND_INGRESS,
		Name:    route.Text(),
		Address: route.Host,
		Wanted:  true,
	}
	if route.TcpPort != 0 {
		view.Address = HostPort("", route.TcpPort)
	}
	return view
}

// InternalEndpoint shows an endpoint that references lead to. It names only the users that a token reaches.
func InternalEndpoint(s *state.Snapshot, token *model.Token, e *model.Endpoint) *apiv1.Endpoint {
	view := &apiv1.Endpoint{
		App:     e.App,
		Kind:    apiv1.EndpointKind_ENDPOINT_KIND_INTERNAL,
		Name:    endpoints.Name(e),
		Address: HostPort("", e.Port),
		Wanted:  len(references.WantedBy(s, e.Reference())) > 0,
	}
	for referrer := range s.Referrers(e.Reference()) {
		if auth.Reaches(token, referrer.App) {
			view.UsedBy = append(view.UsedBy, references.Holders(s, referrer)...)
		}
	}
	slices.Sort(view.UsedBy)
	view.UsedBy = slices.Compact(view.UsedBy)
	return view
}

// MemberEndpoints shows the endpoints of a stateful app's members.
func MemberEndpoints(s *state.Snapshot, app *model.App) (views []*apiv1.Endpoint) {
	if !app.Stateful {
		return nil
	}
	spec := func(revision int32) *model.Spec { return s.Revision(app.Name, revision).Spec }
	whole := lifecycle.Load(s, app)
	for e := range s.EndpointsOf(app.Name) {
		view := &apiv1.Endpoint{App: app.Name, Kind: apiv1.EndpointKind(e.Kind), Name: e.Name}
		switch e.Kind {
		case model.EndpointKind_ENDPOINT_KIND_MEMBER:
			view.Address = HostPort(e.Name, e.Port)
		case model.EndpointKind_ENDPOINT_KIND_HEADLESS:
			view.Address = DirectAddress(s, e)
		default:
			continue
		}
		view.Wanted = members.EndpointWanted(app, spec(app.Revision), e)
		view.UsedBy = members.EndpointUsers(whole, spec, e)
		views = append(views, view)
	}
	return views
}
