package cli

import (
	"context"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
)

// showURLs prints where the apps answer. The apply has succeeded whether or not that can be found out.
func (s *session) showURLs(ctx context.Context, apps []*model.Manifest) map[string][]string {
	if len(apps) == 0 || ctx.Err() != nil {
		return nil
	}
	response, err := call(ctx, s, rpc.ListRouters, &apiv1.ListRoutersRequest{})
	if err != nil {
		s.warn("cannot show the URLs: " + client.Explain(err))
		return nil
	}
	httpPort, takesHTTP := routerHTTPPort(response.GetRouters())
	httpsPort, takesHTTPS := routerHTTPSPort(response.GetRouters())
	if !takesHTTP && !takesHTTPS {
		s.warn("no router is live, so nothing answers on the routes yet; start one with `belay router`")
		return nil
	}
	urls := make(map[string][]string)
	for _, app := range apps {
		secure := s.secureHosts(ctx, app)
		for _, route := range app.GetRoutes() {
			address := routeURL("http", route, httpPort)
			if takesHTTPS && secure[route.GetHost()] {
				address = routeURL("https", route, httpsPort)
			} else if !takesHTTP && route.GetTcpPort() == 0 {
				const problem = "the routers take only HTTPS, and the app has no certificate for "
				s.warn(app.GetName() + ": " + problem + route.GetHost())
				continue
			}
			urls[app.GetName()] = append(urls[app.GetName()], address)
			s.progress().Print(labeled(app.GetName(), screen.Cyan.Text(address)))
		}
	}
	return urls
}

// secureHosts says which of an app's hosts have a certificate, or are about to.
func (s *session) secureHosts(ctx context.Context, app *model.Manifest) map[string]bool {
	if app.GetTls() == nil {
		return nil
	}
	secure := map[string]bool{}
	for _, host := range model.Hosts(app.GetRoutes()) {
		secure[host] = true
	}
	// If this call fails, assume that each host gets the certificate that it asks for.
	status, _ := call(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: app.GetName()})
	for _, c := range status.GetCertificates() {
		secure[c.GetHost()] = c.GetState() != certificateFailed || c.GetExpiresAt() != nil
	}
	return secure
}

// routerHTTPPort is the HTTP port of the first live router that has one.
func routerHTTPPort(routers []*apiv1.Router) (string, bool) {
	for _, router := range routers {
		if _, port, err := net.SplitHostPort(router.GetAddress()); err == nil && !router.GetLost() {
			return port, true
		}
	}
	return "", false
}

// routerHTTPSPort is routerPort for HTTPS.
func routerHTTPSPort(routers []*apiv1.Router) (string, bool) {
	for _, router := range routers {
		if router.GetHttpsAddress() != "" && !router.GetLost() {
			return strconv.Itoa(int(router.GetHttpsPort())), true
		}
	}
	return "", false
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

func routeURL(scheme string, route *model.Route, port string) string {
	if route.GetTcpPort() != 0 {
		return route.Text()
	}
	host := strings.TrimSuffix(net.JoinHostPort(strings.Trim(route.GetHost(), "[]"), port), defaultPorts[scheme])
	return (&url.URL{Scheme: scheme, Host: host, Path: route.GetPath()}).String()
}
