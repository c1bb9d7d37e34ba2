package overview

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/routes"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/endpoints"
	"github.com/belay-run/belay/internal/server/state"
)

// namedUsers is how many of an endpoint's users its summary names.
const namedUsers = 8

// FindEndpoints lists the routes, and then the stored endpoints. Only those on the page have their users found.
func (o *Service) FindEndpoints(
	ctx context.Context, r *apiv1.FindEndpointsRequest,
) (*apiv1.FindEndpointsResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	s := o.writer.Snapshot()
	token := o.tokenOf(ctx)
	response := new(apiv1.FindEndpointsResponse)
	shown := views.AppFilter(token, r.App)
	for app := range s.Apps() {
		if !shown(app.Name) {
			continue
		}
		for _, route := range routes.Served(s, app) {
			if page.include(func() []string { return []string{app.Name, route.Text(), "ingress"} }) {
				response.Endpoints = append(response.Endpoints, &apiv1.EndpointSummary{
					Endpoint: views.IngressEndpoint(app, route),
				})
			}
		}
	}
	list := storedEndpoints{s, token, map[string][]*apiv1.Endpoint{}}
	for e := range s.Endpoints() {
		texts := func() []string { return []string{e.App, endpoints.Name(e), e.Kind.Word()} }
		if shown(e.App) && page.include(texts) {
			view := list.of(e)
			users := len(view.UsedBy)
			view.UsedBy = view.UsedBy[:min(users, namedUsers)]
			response.Endpoints = append(response.Endpoints, &apiv1.EndpointSummary{Endpoint: view, Users: int32(users)})
		}
	}
	response.Total = page.total
	return response, nil
}

// storedEndpoints makes views, and those of one app's members all at once.
type storedEndpoints struct {
	s       *state.Snapshot
	token   *model.Token
	members map[string][]*apiv1.Endpoint
}

func (v storedEndpoints) of(e *model.Endpoint) *apiv1.Endpoint {
	if e.Internal() {
		return views.InternalEndpoint(v.s, v.token, e)
	}
	if app := v.s.App(e.App); app != nil && v.members[e.App] == nil {
		v.members[e.App] = views.MemberEndpoints(v.s, app)
	}
	bare := &apiv1.Endpoint{App: e.App, Kind: apiv1.EndpointKind(e.Kind), Name: e.Name}
	i := slices.IndexFunc(v.members[e.App], func(view *apiv1.Endpoint) bool {
		return view.Kind == bare.Kind && view.Name == bare.Name
	})
	if i >= 0 {
		return v.members[e.App][i]
	}
	return bare
}
