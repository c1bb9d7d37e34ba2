package solr

// This file is what compiled specs and package node agree on. Stored specs outlive the belay that compiled
// them, so none of it may change.

// Command is the hidden subcommand of belay that the members' commands run through.
const Command = "solr-node"

// What follows Command for a Solr node.
const (
	Start     = "start"
	Ready     = "ready"
	StopOrder = "stop-order"
	MayStop   = "may-stop"
	Vacate    = "vacate"
	Balance   = "balance"
	Secure    = "secure"
)

// What follows Command for a ZooKeeper server.
const (
	ZooKeeperStart     = "zookeeper-start"
	ZooKeeperReady     = "zookeeper-ready"
	ZooKeeperStopOrder = "zookeeper-stop-order"
	ZooKeeperMayStop   = "zookeeper-may-stop"
)

// The flags of those commands. A guard's are of the revision that is wanted, and its environment is of the one that
// runs.
const (
	ImageFlag        = "image"
	InstallationFlag = "installation"
	JavaHomeFlag     = "java-home"
	ModulesFlag      = "modules"
	ZooKeeperFlag    = "zookeeper"
	ChrootFlag       = "chroot"
	MaxNodesFlag     = "max-nodes"
	MaxReplicasFlag  = "max-replicas"
	EphemeralFlag    = "ephemeral"
	NoVacateFlag     = "no-vacate"
)

// A node's variables, beside Solr's own.
const (
	// ServersVariable is the connection string of an existing ZooKeeper.
	ServersVariable = "ZK_SERVER"
	ChrootVariable  = "ZK_CHROOT"
	// ResolveVariable lists host names, with commas between.
	ResolveVariable = "RESOLVE_HOSTS"
)

// ImageVariable is the name of the image that a node or a ZooKeeper server runs from, if it does.
const ImageVariable = "RUNNING_IMAGE"

// imageVolume is where the official image keeps its data.
const imageVolume = "/var/solr"

// OldestVersion is the first major version of Solr that belay can run.
const OldestVersion = 10

// A node's live files, under $BELAY_FILES. Those that its settings have no use for are empty.
//
//nolint:gosec // They are the files' names, not their contents.
const (
	UsernameFile       = "auth/username"
	PasswordFile       = "auth/password"
	AdminPasswordFile  = "auth/admin-password"
	ReaderPasswordFile = "auth/solr-password"
	BootstrapFile      = "auth/security.json"
)

// What is made at each start, under $BELAY_VOLUME.
const (
	RunFolder = "run"
	// RunHome is a link to the installation.
	RunHome = RunFolder + "/home"
	// RunInclude is read by Solr's script, and so makes its tools fit the member.
	RunInclude = RunFolder + "/solr.in.sh"
)

// A ZooKeeper server's file under $BELAY_FILES, its variable for Java's options, and its extra ports.
const (
	ZooKeeperConfig = "zoo.cfg"
	ZooKeeperFlags  = "JVMFLAGS"
	QuorumPort      = "quorum"
	ElectionPort    = "election"
)
