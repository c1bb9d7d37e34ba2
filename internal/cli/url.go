package cli

import (
	"context"
	"net"
	"net/url"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/model"
)

// showURLs prints where the apps answer. The apply has succeeded whether or not that can be found out.
func (s *session) showURLs(ctx context.Context, apps []*model.Manifest) map[string][]string {
	if len(apps) == 0 || ctx.Err() != nil {
		return nil
	}
	response, err := call(ctx, s, cluster.ListRouters, &apiv1.ListRoutersRequest{})
	if err != nil {
		s.warn("cannot show the URLs: " + client.Explain(err))
		return nil
	}
	port, ok := routerPort(response.GetRouters())
	if !ok {
		s.warn("no router is live, so nothing answers on the routes yet; start one with `belay router`")
		return nil
	}
	urls := make(map[string][]string)
	for _, app := range apps {
		for _, route := range app.GetRoutes() {
			address := routeURL(route, port)
			urls[app.GetName()] = append(urls[app.GetName()], address)
			s.progress().Print(about(app.GetName(), screen.Cyan.Text(address)))
		}
	}
	return urls
}

// routerPort is the port of the first live router.
func routerPort(routers []*apiv1.Router) (string, bool) {
	for _, router := range routers {
		if _, port, err := net.SplitHostPort(router.GetAddress()); err == nil && !router.GetLost() {
			return port, true
		}
	}
	return "", false
}

func routeURL(route *model.Route, port string) string {
	if route.GetTcpPort() != 0 {
		return route.Text()
	}
	host := strings.TrimSuffix(net.JoinHostPort(route.GetHost(), port), ":80")
	return (&url.URL{Scheme: "http", Host: host, Path: route.GetPath()}).String()
}
