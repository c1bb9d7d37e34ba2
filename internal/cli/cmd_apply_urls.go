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
	httpPort, httpsPort := routerPorts(response.GetRouters())
	if httpPort == "" && httpsPort == "" {
		s.warn("no router is live, so nothing answers on the routes yet; start one with `belay router`")
		return nil
	}
	urls := make(map[string][]string)
	for _, app := range apps {
		secure := s.secureHosts(ctx, app)
		for _, route := range app.GetRoutes() {
			address := routeURL("http", route, httpPort)
			if httpsPort != "" && secure[route.GetHost()] {
				address = routeURL("https", route, httpsPort)
			} else if httpPort == "" && route.GetTcpPort() == 0 {
				s.warnf("%s: the routers take only HTTPS, and the app has no certificate for %s",
					app.GetName(), route.GetHost())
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
	for _, c := range s.tryStatus(ctx, app.GetName()).GetCertificates() {
		secure[c.GetHost()] = c.GetState() != certificateFailed || c.GetExpiresAt() != nil
	}
	return secure
}

// routerPorts has the HTTP port and the HTTPS port, each of the first live router that has one. Either may be empty.
func routerPorts(routers []*apiv1.Router) (httpPort, httpsPort string) {
	for _, router := range routers {
		if router.GetLost() {
			continue
		}
		if httpPort == "" {
			_, httpPort, _ = net.SplitHostPort(router.GetAddress())
		}
		if httpsPort == "" && router.GetHttpsAddress() != "" {
			httpsPort = strconv.Itoa(int(router.GetHttpsPort()))
		}
	}
	return httpPort, httpsPort
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

func routeURL(scheme string, route *model.Route, port string) string {
	if route.GetTcpPort() != 0 {
		return route.Text()
	}
	host := strings.TrimSuffix(net.JoinHostPort(strings.Trim(route.GetHost(), "[]"), port), defaultPorts[scheme])
	return (&url.URL{Scheme: scheme, Host: host, Path: route.GetPath()}).String()
}
