package node

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/membercmd"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
)

// Under $BELAY_VOLUME.
const (
	enabledPluginsFile = "enabled_plugins"
	pluginsSetFile     = "plugins_set"
	confFile           = rabbitmq.RunFolder + "/rabbitmq.conf"
	inetFile           = rabbitmq.RunFolder + "/inetrc"
	epmdFile           = rabbitmq.RunFolder + "/belay_epmd.erl"
)

func nodeName(host string) string { return "rabbit@" + host }

// erlangAddress writes an IPv4 address as a tuple.
func erlangAddress(ip netip.Addr) string {
	return "{" + strings.ReplaceAll(ip.String(), ".", ",") + "}"
}

// envFile is the rabbitmq-env.conf of the node and its tools. The user's own comes between what it may
// change and what it may not.
func (m member) envFile() string {
	var script strings.Builder
	export := func(name, value string) { fmt.Fprintf(&script, "export %s=%s\n", name, membercmd.ShellQuote(value)) }
	// Nodes that share a machine would all bind their schedulers to the same cores.
	script.WriteString("SCHEDULER_BIND_TYPE=u\n")
	fmt.Fprintf(&script, "LOG_BASE=%s\n", membercmd.ShellQuote(m.path("log")))
	fmt.Fprintf(&script, "if [ -f %[1]s ]; then . %[1]s; fi\n", membercmd.ShellQuote(m.file(rabbitmq.EnvFile)))

	export("HOME", m.home())
	export("RABBITMQ_NODENAME", nodeName(m.host))
	export("RABBITMQ_USE_LONGNAME", "true")
	export("RABBITMQ_DIST_PORT", m.distribution)
	export("RABBITMQ_CTL_DIST_PORT_MIN", "0")
	export("RABBITMQ_CTL_DIST_PORT_MAX", "0")
	export("RABBITMQ_MNESIA_BASE", m.path("data"))
	export("RABBITMQ_ENABLED_PLUGINS_FILE", m.path(enabledPluginsFile))
	export("RABBITMQ_CONFIG_FILE", m.path(confFile))
	export("RABBITMQ_CONFIG_FILES", filepath.Join(m.confFolder(), "*.conf"))
	export("RABBITMQ_ADVANCED_CONFIG_FILE", m.advancedFile())
	export("ERL_INETRC", m.path(inetFile))
	// These also reach the VM that peer discovery starts. What a command line says comes later, and wins.
	const flags = `+sbwt none +sbwtdcpu none +sbwtdio none -pa "%s" -start_epmd false -epmd_module belay_epmd ` +
		`-kernel inet_dist_use_interface %s`
	export("ERL_AFLAGS", fmt.Sprintf(flags, m.path(rabbitmq.RunFolder), erlangAddress(m.ip)))
	return script.String()
}

// discoveryConf names every member that there should be, placed or not. Only a node with an empty volume reads
// it, so the others need no news of a scale-up.
func (m member) discoveryConf() string {
	var conf strings.Builder
	conf.WriteString("cluster_formation.peer_discovery_backend = classic_config\n")
	// A node that gave up would be a cluster of its own, and take clients.
	conf.WriteString("cluster_formation.discovery_retry_limit = 1000000\n")
	fmt.Fprintf(&conf, "cluster_formation.target_cluster_size_hint = %d\n", m.instances)
	for index := range m.instances {
		fmt.Fprintf(&conf, "cluster_formation.classic_config.nodes.%d = %s\n",
			index+1, nodeName(model.MemberName(m.app, index, model.HeadlessDomain(m.app))))
	}
	return conf.String()
}

// inetrc has Erlang watch the hosts file, which the cell keeps current.
func (m member) inetrc() string {
	return fmt.Sprintf("{hosts_file, %q}.\n{lookup, [file, native]}.\n", m.file(model.HostsFile))
}

// serverArgs has Erlang name the node. If RabbitMQ did, it would first bind the port on all interfaces, and fail
// where another cell of the machine has the same number. So the tick time is needed before RabbitMQ reads it.
func (m member) serverArgs(conf string) []string {
	args := []string{
		"-name", nodeName(m.host), "-erl_epmd_port", m.distribution,
		"-kernel", "inet_dist_listen_min", m.distribution, "-kernel", "inet_dist_listen_max", m.distribution,
	}
	if port, err := strconv.Atoi(os.Getenv(model.PortVariable(rabbitmq.ReplicationPort))); err == nil {
		// Osiris never picks the lower end of the range.
		args = append(args, "-osiris", "port_range", fmt.Sprintf("{%d,%d}", port-1, port))
	}
	var tick []string
	for key, value := range rabbitmq.Settings(conf) {
		if _, err := strconv.ParseUint(value, 10, 31); key == "net_ticktime" && err == nil {
			tick = []string{"-kernel", key, value}
		}
	}
	return append(args, tick...)
}
