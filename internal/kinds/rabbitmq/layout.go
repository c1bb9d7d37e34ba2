package rabbitmq

// This file is what compiled specs and package node agree on. Stored specs outlive the belay that compiled
// them, so none of it may change.

// Command is the hidden subcommand of belay that a member's commands run through.
const Command = "rabbitmq-node"

// What follows Command.
const (
	Start              = "start"
	MayStop            = "may-stop"
	Drain              = "drain"
	SetPlugins         = "set-plugins"
	Rebalance          = "rebalance"
	EnableFeatureFlags = "enable-feature-flags"
)

// A member's files, under $BELAY_FILES. Those that its container would have keep their paths.
const (
	CookieFile   = ".erlang.cookie"
	PluginsFile  = "plugins"
	ConfFolder   = "etc/rabbitmq/conf.d"
	AdvancedFile = "etc/rabbitmq/advanced.config"
	EnvFile      = "etc/rabbitmq/rabbitmq-env.conf"
	InetFile     = "etc/rabbitmq/erl_inetrc"
)

// What is made at each start, under $BELAY_VOLUME.
const (
	RunFolder = "run"
	// RunHome is a link to the installation.
	RunHome = RunFolder + "/home"
	// RunEnvFile is read by each of RabbitMQ's programs, and so makes them all fit the member.
	RunEnvFile = RunFolder + "/rabbitmq-env.conf"
)

// DistributionPort is the extra port on which nodes talk to each other.
const DistributionPort = "distribution"

// What listens on a port of its own choice elsewhere can be reached in a container only on these extra ones.
const (
	// ReplicationPort is where a stream's replicas wait for their leaders, one after another.
	ReplicationPort = "replication"
	// ToolPort, with a number from 1 to ToolPorts, is where other nodes answer a command-line tool.
	ToolPort  = "tool-"
	ToolPorts = 4
)

// What the official image has.
const (
	imageUser   = "rabbitmq"
	imageVolume = "/var/lib/rabbitmq"
)
