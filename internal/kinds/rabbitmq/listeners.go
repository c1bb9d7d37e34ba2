package rabbitmq

import (
	"fmt"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// Where the operator mounts the certificates, which users' own settings may name.
const (
	certPath = "/etc/rabbitmq-tls/tls.crt"
	keyPath  = "/etc/rabbitmq-tls/tls.key"
	caPath   = "/etc/rabbitmq-tls/ca.crt"
)

// protocol is something that a node can listen for.
type protocol struct {
	// port names its extra port, and prefix begins its keys in rabbitmq.conf.
	port, prefix string
	// One that is served over HTTP has other keys, and certificates of its own.
	http bool
}

// protocols all get their ports and settings whether or not their plugins are enabled. So a plugin can be
// enabled without a restart, and never falls back on its usual port on all interfaces.
var protocols = []protocol{
	{"amqp", "", false},
	{"management", "management.", true},
	{"prometheus", "prometheus.", true},
	{"mqtt", "mqtt.", false},
	{"stomp", "stomp.", false},
	{"stream", "stream.", false},
	{"web-mqtt", "web_mqtt.", true},
	{"web-stomp", "web_stomp.", true},
}

type listener struct {
	protocol
	// transport is RabbitMQ's word: tcp or ssl.
	transport string
}

// listeners begins with the one on the main port.
func (t tls) listeners() (all []listener) {
	for _, p := range protocols {
		if !t.DisableNonTLSListeners {
			all = append(all, listener{p, "tcp"})
		}
		if t.SecretName != "" {
			p.port += "-tls"
			all = append(all, listener{p, "ssl"})
		}
	}
	return all
}

func (t tls) extraPorts() []string {
	ports := []string{DistributionPort}
	for _, l := range t.listeners()[1:] {
		ports = append(ports, l.port)
	}
	return ports
}

// listenerConf leaves it to a node in a container to find the address that it advertises.
func (t tls) listenerConf(contained bool) string {
	var conf strings.Builder
	advertise := func(key string) {
		if !contained {
			conf.WriteString(key + " = ${BELAY_IP}\n")
		}
	}
	certificates := func(prefix string) {
		fmt.Fprintf(&conf, "%[1]s.certfile = %[2]s\n%[1]s.keyfile = %[3]s\n", prefix, certPath, keyPath)
		if t.CASecretName != "" {
			fmt.Fprintf(&conf, "%s.cacertfile = %s\n", prefix, caPath)
		}
	}
	advertise("stream.advertised_host")
	for i, l := range t.listeners() {
		port := model.PortVariable(l.port)
		if i == 0 {
			port = "PORT"
		}
		if l.http {
			fmt.Fprintf(&conf, "%[1]s.ip = ${BELAY_IP}\n%[1]s.port = ${%[2]s}\n", l.prefix+l.transport, port)
		} else {
			fmt.Fprintf(&conf, "%slisteners.%s.default = ${BELAY_IP}:${%s}\n", l.prefix, l.transport, port)
		}
		if l.http && l.transport == "ssl" {
			certificates(l.prefix + l.transport)
		}
		switch {
		// It has no plain listener beside a secure one unless asked.
		case !t.DisableNonTLSListeners, l.prefix == "management.":
		case l.http:
			fmt.Fprintf(&conf, "%stcp.listener = none\n", l.prefix)
		default:
			fmt.Fprintf(&conf, "%slisteners.tcp = none\n", l.prefix)
		}
	}
	if t.SecretName != "" {
		advertise("stream.advertised_tls_host")
		certificates("ssl_options")
	}
	if t.CASecretName != "" {
		conf.WriteString("ssl_options.verify = verify_peer\n")
	}
	return conf.String()
}
