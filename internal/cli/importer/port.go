package importer

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/belay-run/belay/internal/core/model"
)

// defaultPorts has the port that a URL's scheme, or an image's name, stands for.
var defaultPorts = map[string]int32{
	"http":              80,
	"ws":                80,
	"https":             443,
	"wss":               443,
	"nginx":             80,
	"httpd":             80,
	"postgres":          5432,
	"postgresql":        5432,
	"postgis":           5432,
	"pgvector":          5432,
	"timescaledb":       5432,
	"mysql":             3306,
	"mysql2":            3306,
	"mariadb":           3306,
	"sqlserver":         1433,
	"mssql":             1433,
	"redis":             6379,
	"valkey":            6379,
	"memcached":         11211,
	"mongo":             27017,
	"mongodb":           27017,
	"amqp":              5672,
	"rabbitmq":          5672,
	"nats":              4222,
	"mqtt":              1883,
	"eclipse-mosquitto": 1883,
	"kafka":             9092,
	"zookeeper":         2181,
	"elasticsearch":     9200,
	"opensearch":        9200,
	"minio":             9000,
	"guacd":             4822,
	"smtp":              25,
	"ldap":              389,
}

// isCommonHTTPPort reports whether a port that nothing else is known of is likely to speak HTTP.
func isCommonHTTPPort(port int32) bool {
	others := []int32{80, 1337, 2368, 4000, 4200, 5000, 5173, 5601, 5678, 8501, 8888, 9090, 9200, 15672}
	return port >= 3000 && port < 3010 || port >= 8000 && port < 8100 || slices.Contains(others, port)
}

// portNumber returns 0 for what is not one.
func portNumber(text string) int32 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int32(n)
}

// defaultPortOf returns the port of a well-known image, or 0.
func defaultPortOf(image string) int32 {
	names := productNames(image)
	for _, name := range names {
		// Only of the images that keep data is it known that a longer name means the same.
		if _, keepsData := dataImageByName[name]; defaultPorts[name] != 0 && keepsData {
			return defaultPorts[name]
		}
	}
	return defaultPorts[names[0]]
}

// port returns the name of one of the container's ports, which is empty for the main one. It adds one that is new.
func (s *service) port(number int32) string {
	image := s.Spec.Image
	if number == 0 {
		return ""
	}
	// The main port is set only once a port is used. An app with a port is not ready until it listens, and a worker
	// may have a PORT that it ignores.
	image.Port = cmp.Or(image.Port, s.main, number)
	if number == image.Port {
		return ""
	}
	name := fmt.Sprintf("p%d", number)
	if image.Ports[name] == 0 {
		image.Ports[name] = number
		s.Spec.ExtraPorts = append(s.Spec.ExtraPorts, name)
	}
	return name
}

func (s *service) hasPort(number int32) bool {
	extra := s.Spec.Image.Ports[fmt.Sprintf("p%d", number)] != 0
	return number != 0 && (number == s.Spec.Image.Port || extra || number == s.imagePort)
}

func isTCP(port types.ServicePortConfig) bool { return port.Protocol == "tcp" || port.Protocol == "" }

var localURL = regexp.MustCompile(`http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0):(\d+)`)

// declarePorts carries over the numbers in ports and expose. The main port is the one that a route should lead to.
func (s *service) declarePorts() {
	if s.isOneShot() {
		return
	}
	if check := s.config.HealthCheck; check != nil {
		if match := localURL.FindStringSubmatch(strings.Join(check.Test, " ")); match != nil {
			s.http[portNumber(match[1])] = true
		}
	}
	var published []int32
	for _, port := range s.config.Ports {
		number := int32(port.Target)
		if isTCP(port) {
			published = append(published, number)
			s.http[number] = s.http[number] ||
				slices.Contains([]string{"http", "ws"}, strings.ToLower(port.AppProtocol))
		}
	}
	s.main = s.mainPort(published)
	// Some room is left for those that only callers name.
	const limit = model.MaxExtraPorts / 2
	for _, number := range published {
		if len(s.Spec.ExtraPorts) < limit {
			s.port(number)
		}
	}
	for _, k := range s.key.get("expose").items() {
		if number := exposedPort(k.text()); number != 0 && len(s.Spec.ExtraPorts) < limit {
			s.port(number)
			k.consume()
		} else {
			s.note(k, dropped+"list single TCP ports in extra_ports, up to %d of them", model.MaxExtraPorts)
		}
	}
}

// mainPort picks the main port, or with 0 leaves it to the first that is named. belay sets PORT to it, so a service's
// own PORT comes first. Only one that may be meant for another service, as in a shared env_file, gives way.
func (s *service) mainPort(published []int32) int32 {
	own := s.ownPort()
	standard := s.imagePort
	if _, written := s.config.Environment["PORT"]; own != 0 && (s.declares(own) || written && standard == 0) {
		return own
	}
	if slices.Contains(published, standard) {
		return standard
	}
	if i := slices.IndexFunc(published, s.speaksHTTP); i >= 0 {
		return published[i]
	}
	if standard != 0 {
		return 0
	}
	return own
}

func (s *service) ownPort() int32 { return portNumber(s.env["PORT"].text) }

// declares reports whether a port is in ports or expose.
func (s *service) declares(number int32) bool {
	publishes := func(port types.ServicePortConfig) bool { return isTCP(port) && int32(port.Target) == number }
	exposes := func(text string) bool { return exposedPort(text) == number }
	return slices.ContainsFunc(s.config.Ports, publishes) || slices.ContainsFunc(s.config.Expose, exposes)
}

func exposedPort(text string) int32 { return portNumber(strings.TrimSuffix(text, "/tcp")) }

func (s *service) speaksHTTP(port int32) bool { return s.http[port] || isCommonHTTPPort(port) }

// route carries over what ports publishes, as far as it is the main port.
func (s *service) route() {
	if s.isOneShot() {
		return
	}
	if s.Spec.Image.Port == s.ownPort() && len(s.Spec.ExtraPorts) > 0 && !s.declares(s.ownPort()) {
		s.p.note(s.aboutVariable("PORT"), "%d became the main port; change port if the app does not listen there",
			s.ownPort())
	}
	k := s.key.get("ports")
	// A range has become many items, so the notes are gathered by what they say.
	left := map[string][]string{}
	for i, item := range k.items() {
		item.consumeEach("target", "published", "protocol", "host_ip", "app_protocol")
		item.get("mode").consumeIf("ingress")
		if why := s.publish(s.config.Ports[i]); why != "" {
			left[why] = append(left[why], portText(s.config.Ports[i]))
		}
	}
	for why, ports := range left {
		const limit = 4
		if len(ports) > limit {
			ports = append(ports[:limit-1], fmt.Sprintf("%d more", len(ports)-limit+1))
		}
		s.remark(k, "%s: %s", strings.Join(ports, ", "), why)
	}
}

// publish adds the route for a port, and returns what there is to say about it.
func (s *service) publish(port types.ServicePortConfig) string {
	target := int32(port.Target)
	first := portNumber(port.Published)
	route := &model.Route{TcpPort: first}
	if s.speaksHTTP(target) || first == 80 {
		route = localRoute(s.Name)
	}
	same := func(other *model.Route) bool { return other.Text() == route.Text() }
	hasRoute := func(other *service) bool { return slices.ContainsFunc(other.Routes, same) }
	address, err := netip.ParseAddr(port.HostIP)
	switch {
	case !isTCP(port):
		return dropped + "belay carries only TCP"
	case target != s.Spec.Image.Port:
		return fmt.Sprintf("not published, since routes lead only to the main port, %d; "+
			"other apps reach an extra port as ${app.%s.port.NAME}", s.Spec.Image.Port, s.Name)
	case route.Host == "" && first == 0:
		return fmt.Sprintf(`not published, since it has no one number; write routes: ["tcp://:%d"] to choose one`,
			target)
	case err == nil && !address.IsUnspecified():
		return fmt.Sprintf("not published, since a route is open wherever the routers listen; "+
			"if that will do, write routes: [%q]", route.Text())
	case hasRoute(s):
	case slices.ContainsFunc(s.p.services, hasRoute):
		return "not published, since another app has " + route.Text()
	default:
		s.Routes = append(s.Routes, route)
	}
	if route.Host != "" && first != 0 {
		return fmt.Sprintf("it is served as %s on the routers' HTTP port; "+
			`write your own host there, or "tcp://:%d" to keep the number`, route.Host, first)
	}
	return ""
}

func portText(port types.ServicePortConfig) string {
	text := strconv.Itoa(int(port.Target))
	if port.Published != "" {
		text = port.Published + ":" + text
	}
	if port.HostIP != "" {
		text = port.HostIP + ":" + text
	}
	if !isTCP(port) {
		text += "/" + port.Protocol
	}
	return text
}
