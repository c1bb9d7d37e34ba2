package solr

import "github.com/belay-run/belay/internal/kinds/compiled"

// cloud is the settings of a SolrCloud that mean something here, but for its count and its own routes. The
// options for Java, the connection string and the values of Env are templates for model.Expand.
type cloud struct {
	Name      string `yaml:"-"`
	Namespace string `yaml:"namespace,omitempty"`
	Runtime   `yaml:",inline"`
	Process   `yaml:",inline"`

	JavaMem  string   `yaml:"solrJavaMem,omitempty"`
	Opts     string   `yaml:"solrOpts,omitempty"`
	ZkOpts   string   `yaml:"solrZkOpts,omitempty"`
	GCTune   string   `yaml:"solrGCTune,omitempty"`
	LogLevel string   `yaml:"solrLogLevel,omitempty"`
	Modules  []string `yaml:"solrModules,omitempty"`
	// Resolve lists the hosts outside the cloud that its nodes need to look up.
	Resolve []string `yaml:"resolve,omitempty"`

	Storage storage `yaml:"dataStorage,omitempty"`
	// KeepVolumes is for ephemeral storage that nobody asked for. Its nodes behave the same, but no data is removed.
	KeepVolumes bool      `yaml:"keepVolumes,omitempty"`
	External    *external `yaml:"external,omitempty"`
	Security    *security `yaml:"solrSecurity,omitempty"`

	// InIndexOrder restarts one node at a time from the highest index, whatever it holds.
	InIndexOrder                bool   `yaml:"inIndexOrder,omitempty"`
	MaxPodsUnavailable          Budget `yaml:"maxPodsUnavailable,omitempty"`
	MaxShardReplicasUnavailable Budget `yaml:"maxShardReplicasUnavailable,omitempty"`
	NoVacate                    bool   `yaml:"noVacateOnScaleDown,omitempty"`
	NoPopulate                  bool   `yaml:"noPopulateOnScaleUp,omitempty"`

	// ZooKeeper is the connection string of an existing ensemble. If it is empty, Ensemble is provided.
	ZooKeeper string   `yaml:"zookeeper,omitempty"`
	Chroot    string   `yaml:"chroot,omitempty"`
	Ensemble  ensemble `yaml:"-"`
}

// Runtime is what a cloud and its ensemble have in common.
type Runtime struct {
	compiled.Software  `yaml:",inline"`
	JavaHome           string `yaml:"javaHome,omitempty"`
	compiled.Placement `yaml:",inline"`
}

// Process is the settings that come from a pod's options, for a Solr node or a ZooKeeper server.
type Process struct {
	// Memory is the bytes to reserve. Only a container has a MemoryLimit.
	Memory       int64             `yaml:"memory,omitempty"`
	MemoryLimit  int64             `yaml:"memoryLimit,omitempty"`
	GraceSeconds *int32            `yaml:"terminationGracePeriodSeconds,omitempty"`
	Env          map[string]string `yaml:"env,omitempty"`
}

// storage says how long data is kept. Empty means ephemeral for a cloud, and to follow the cloud for an ensemble.
type storage string

// The kinds of storage. The last two are persistent, with those reclaim policies.
const (
	ephemeralStorage storage = "Ephemeral"
	retainStorage    storage = "Retain"
	deleteStorage    storage = "Delete"
)

// security is basic authentication. Without a Secret, the users and security.json are generated.
type security struct {
	// Secret has the username and the password that belay calls Solr with.
	Secret string `yaml:"basicAuthSecret,omitempty"`
	// Bootstrap is the template of the security.json for a ZooKeeper that has none.
	Bootstrap string `yaml:"bootstrapSecurityJson,omitempty"`
}
