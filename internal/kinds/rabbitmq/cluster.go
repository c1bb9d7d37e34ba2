// Package rabbitmq compiles a RabbitmqCluster to a StatefulApp, and gives that app's status in the terms of
// RabbitMQ's operator.
//
// It is pure. A change in what a cluster compiles to restarts every such cluster at its next apply, so the
// spec holds only what a restart is the right way to change. The rest is worked out on the cell by package node.
//
// It imports only compiled and model of belay's packages.
package rabbitmq

// Kind is what a manifest calls it.
const Kind = "RabbitmqCluster"

// Cluster is the settings of a RabbitmqCluster that mean something here, but for its count and its routes.
// The four configs and the values of Env and Mounts are templates for model.Expand.
type Cluster struct {
	Name   string `yaml:"-"`
	Paused bool   `yaml:"pauseReconciliation,omitempty"`
	// Image is empty for what the cells have installed. PullSecret names one of belay's secrets.
	Image      string `yaml:"image,omitempty"`
	PullSecret string `yaml:"pullSecret,omitempty"`
	// Installation is RabbitMQ's folder on the cells, or empty for the one on their PATH.
	Installation string   `yaml:"installation,omitempty"`
	User         string   `yaml:"user,omitempty"`
	Tags         []string `yaml:"tags,omitempty"`

	// These are in bytes, and zero if they are not set.
	MemoryRequest int64 `yaml:"memoryRequest,omitempty"`
	MemoryLimit   int64 `yaml:"memoryLimit,omitempty"`

	Plugins          []string `yaml:"additionalPlugins,omitempty"`
	AdditionalConfig string   `yaml:"additionalConfig,omitempty"`
	AdvancedConfig   string   `yaml:"advancedConfig,omitempty"`
	EnvConfig        string   `yaml:"envConfig,omitempty"`
	ErlangInetConfig string   `yaml:"erlangInetConfig,omitempty"`
	TLS              TLS      `yaml:"tls,omitempty"`
	// ExternalSecret names the Secret that has the default user, who is otherwise generated.
	ExternalSecret string `yaml:"externalSecret,omitempty"`

	SkipPostDeploySteps       bool   `yaml:"skipPostDeploySteps,omitempty"`
	AutoEnableAllFeatureFlags bool   `yaml:"autoEnableAllFeatureFlags,omitempty"`
	GraceSeconds              *int32 `yaml:"terminationGracePeriodSeconds,omitempty"`

	Env map[string]string `yaml:"env,omitempty"`
	// Mounts holds the content of each file that the container would have, by its clean, absolute path there.
	Mounts map[string]string `yaml:"mounts,omitempty"`
}

// TLS names Secrets, whose keys are the secrets NAME.KEY.
type TLS struct {
	SecretName             string `yaml:"secretName,omitempty"`
	CASecretName           string `yaml:"caSecretName,omitempty"`
	DisableNonTLSListeners bool   `yaml:"disableNonTLSListeners,omitempty"`
}
