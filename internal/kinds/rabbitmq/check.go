package rabbitmq

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
)

// This file refuses the settings that would take from belay what it must decide: where a node listens, what
// it is called, whom it joins and where its data is. RabbitMQ judges all others.

var (
	pluginName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w{1,100}$`) })
	// fixedPlugins listen on a port that belay has no setting for.
	fixedPlugins = []string{"rabbitmq_web_amqp", "rabbitmq_web_mqtt_examples", "rabbitmq_web_stomp_examples"}

	listenerKey = regexp.MustCompile(
		`^(((mqtt|stomp|stream)\.)?listeners\.|distribution\.listener\.|management\.listener\.|web_stomp\.port$|` +
			`(management|prometheus|web_mqtt|web_stomp)\.(tcp|ssl)\.(ip|port|listener)$)`)
	discoveryKey = regexp.MustCompile(`^cluster_formation\.(peer_discovery_backend$|classic_config\.|k8s\.)`)
	reservedTerm = regexp.MustCompile(
		`(?m)^[^%\n]*\{\s*((?:tcp|ssl)_listeners|cluster_nodes|inet_dist_use_interface|net_ticktime)\s*,`)

	reservedVariable = regexp.MustCompile(
		`^(PATH|HOME|ERL_AFLAGS|ERL_INETRC|(RABBITMQ_)?(NODENAME|USE_LONGNAME|NODE_PORT|NODE_IP_ADDRESS|DIST_PORT|` +
			`CTL_DIST_PORT_M(IN|AX)|ERLANG_COOKIE|MNESIA_(BASE|DIR)|CONF_ENV_FILE|CONFIG_FILES?|` +
			`ADVANCED_CONFIG_FILE|ENABLED_PLUGINS(_FILE)?))$`)
)

// checkPlugin refuses a name that cannot be a plugin's, and a plugin that belay cannot run.
func checkPlugin(name string) error {
	switch {
	case !pluginName().MatchString(name):
		return kube.Invalid(model.Quote(name)+" is not a plugin's name",
			"use letters, digits and underscores, as in rabbitmq_shovel")
	case slices.Contains(fixedPlugins, name):
		return kube.Invalid(name+" would listen on a fixed port on all interfaces", "remove it")
	}
	return nil
}

// checkConfig checks the text of a rabbitmq.conf.
func checkConfig(conf string) error {
	for key := range Settings(conf) {
		switch {
		case listenerKey.MatchString(key):
			return kube.Invalid("it sets "+model.Quote(key)+", but belay gives each member its address and ports",
				"remove that line; spec.tls chooses between plain and TLS listeners")
		case discoveryKey.MatchString(key):
			return kube.Invalid("it sets "+model.Quote(key)+", but belay tells each member its peers",
				"remove that line")
		}
	}
	return nil
}

// CheckContainerConfig is checkConfig for a node in a container.
func CheckContainerConfig(conf string) error {
	for key := range Settings(conf) {
		if strings.HasPrefix(key, "stream.replication.port_range.") {
			return kube.Invalid(
				"it sets "+model.Quote(key)+", but a container is reached only on the ports that belay gives it",
				"remove that line")
		}
	}
	return checkConfig(conf)
}

// checkAdvancedConfig checks the text of an advanced.config.
func checkAdvancedConfig(config string) error {
	switch term := reservedTerm.FindStringSubmatch(config); {
	case term == nil:
		return nil
	case term[1] == "net_ticktime":
		return kube.Invalid("net_ticktime would be read too late here", "set it in additionalConfig")
	default:
		return kube.Invalid("it sets "+term[1]+", but belay gives each member its address, ports and peers",
			"remove that term")
	}
}

// checkEnvConfig checks the text of a rabbitmq-env.conf.
func checkEnvConfig(config string) error {
	for name := range Settings(config) {
		if err := checkVariable(strings.TrimPrefix(name, "export ")); err != nil {
			return err
		}
	}
	return nil
}

// checkVariable checks the name of an environment variable.
func checkVariable(name string) error {
	if reservedVariable.MatchString(name) {
		return kube.Invalid("belay sets "+name+" for each member", "remove it")
	}
	return nil
}

// checkMount checks a file that is mounted at a clean, absolute path.
func checkMount(path, content string) error {
	reserved := []string{
		CookieFile, PluginsFile, model.HostsFile, model.MembersFile, defaultsFile, userFile, additionalFile,
		AdvancedFile, EnvFile, InetFile,
		"etc/rabbitmq/rabbitmq.conf", "etc/rabbitmq/enabled_plugins",
		"var/lib/rabbitmq/" + CookieFile, certPath[1:], keyPath[1:], caPath[1:],
	}
	switch {
	case slices.Contains(reserved, path[1:]):
		return kube.Invalid("belay writes "+path+" itself",
			"use the fields of spec.rabbitmq and spec.tls, or mount a file in /"+ConfFolder)
	case isConf(path):
		return checkConfig(content)
	}
	return nil
}
