// Package solr compiles a SolrCloud to a StatefulApp, and its provided ZooKeeper to a second one.
//
// It is pure. A change in what a cloud compiles to restarts every such cloud at its next apply, so the
// spec holds only what a restart is the right way to change. The rest is worked out on the cell by package node.
//
// It imports only compiled and model of belay's packages.
package solr

// Kind is what a manifest calls it.
const Kind = "SolrCloud"

// Cloud is the settings of a SolrCloud that mean something here, but for its count and its own routes. The
// options for Java, the connection string and the values of Env are templates for model.Expand.
type Cloud struct {
	Name      string `yaml:"-"`
	Namespace string `yaml:"namespace,omitempty"`
	Placement `yaml:",inline"`
	Process   `yaml:",inline"`

	JavaMem  string   `yaml:"solrJavaMem,omitempty"`
	Opts     string   `yaml:"solrOpts,omitempty"`
	ZkOpts   string   `yaml:"solrZkOpts,omitempty"`
	GCTune   string   `yaml:"solrGCTune,omitempty"`
	LogLevel string   `yaml:"solrLogLevel,omitempty"`
	Modules  []string `yaml:"solrModules,omitempty"`
	// Resolve lists the hosts outside the cloud that its nodes need to look up.
	Resolve []string `yaml:"resolve,omitempty"`

	Storage Storage `yaml:"dataStorage,omitempty"`
	// KeepVolumes is for ephemeral storage that nobody asked for. Its nodes behave the same, but no data is removed.
	KeepVolumes bool      `yaml:"keepVolumes,omitempty"`
	External    *External `yaml:"external,omitempty"`
	Security    *Security `yaml:"solrSecurity,omitempty"`

	// InIndexOrder restarts one node at a time from the highest index, whatever it holds.
	InIndexOrder                bool   `yaml:"inIndexOrder,omitempty"`
	MaxPodsUnavailable          Budget `yaml:"maxPodsUnavailable,omitempty"`
	MaxShardReplicasUnavailable Budget `yaml:"maxShardReplicasUnavailable,omitempty"`
	NoVacate                    bool   `yaml:"noVacateOnScaleDown,omitempty"`
	NoPopulate                  bool   `yaml:"noPopulateOnScaleUp,omitempty"`

	// ZooKeeper is the connection string of an existing ensemble. If it is empty, Ensemble is provided.
	ZooKeeper string   `yaml:"zookeeper,omitempty"`
	Chroot    string   `yaml:"chroot,omitempty"`
	Ensemble  Ensemble `yaml:"-"`
}

// Placement is what a cloud and its ensemble have in common.
type Placement struct {
	// Image is empty for what the cells have installed. PullSecret names one of belay's secrets.
	Image      string `yaml:"image,omitempty"`
	PullSecret string `yaml:"pullSecret,omitempty"`
	// Installation is Solr's folder on the cells, or empty for the one on their PATH.
	Installation string   `yaml:"installation,omitempty"`
	JavaHome     string   `yaml:"javaHome,omitempty"`
	User         string   `yaml:"user,omitempty"`
	Tags         []string `yaml:"tags,omitempty"`
}

// Process is what a pod's options say of one.
type Process struct {
	// Memory is the bytes to reserve. Only a container has a MemoryLimit.
	Memory       int64             `yaml:"memory,omitempty"`
	MemoryLimit  int64             `yaml:"memoryLimit,omitempty"`
	GraceSeconds *int32            `yaml:"terminationGracePeriodSeconds,omitempty"`
	Env          map[string]string `yaml:"env,omitempty"`
}

// Storage says how long data is kept. Empty means Ephemeral for a cloud, and to follow the cloud for an ensemble.
type Storage string

// The kinds of storage. The last two are persistent, with those reclaim policies.
const (
	Ephemeral Storage = "Ephemeral"
	Retain    Storage = "Retain"
	Delete    Storage = "Delete"
)

// Security is basic authentication. Without a Secret, the users and security.json are generated.
type Security struct {
	// Secret has the username and the password that belay calls Solr with.
	Secret string `yaml:"basicAuthSecret,omitempty"`
	// Bootstrap is the template of the security.json for a ZooKeeper that has none.
	Bootstrap string `yaml:"bootstrapSecurityJson,omitempty"`
}
