package rabbitmq

import "github.com/belay-run/belay/internal/kinds/compiled"

// cluster is the settings of a RabbitmqCluster that mean something here, but for its count and its routes.
// The four configs and the values of Env and Mounts are templates for model.Expand.
type cluster struct {
	Name   string `yaml:"-"`
	Paused bool   `yaml:"pauseReconciliation,omitempty"`

	compiled.Software  `yaml:",inline"`
	compiled.Placement `yaml:",inline"`

	// These are in bytes, and zero if they are not set.
	MemoryRequest int64 `yaml:"memoryRequest,omitempty"`
	MemoryLimit   int64 `yaml:"memoryLimit,omitempty"`

	Plugins          []string `yaml:"additionalPlugins,omitempty"`
	AdditionalConfig string   `yaml:"additionalConfig,omitempty"`
	AdvancedConfig   string   `yaml:"advancedConfig,omitempty"`
	EnvConfig        string   `yaml:"envConfig,omitempty"`
	ErlangInetConfig string   `yaml:"erlangInetConfig,omitempty"`
	TLS              tls      `yaml:"tls,omitempty"`
	// ExternalSecret names the Secret that has the default user, who is otherwise generated.
	ExternalSecret string `yaml:"externalSecret,omitempty"`

	SkipPostDeploySteps       bool   `yaml:"skipPostDeploySteps,omitempty"`
	AutoEnableAllFeatureFlags bool   `yaml:"autoEnableAllFeatureFlags,omitempty"`
	GraceSeconds              *int32 `yaml:"terminationGracePeriodSeconds,omitempty"`

	Env map[string]string `yaml:"env,omitempty"`
	// Mounts holds the content of each file that the container would have, by its clean, absolute path there.
	Mounts map[string]string `yaml:"mounts,omitempty"`
}

// tls names Secrets, whose keys are the secrets NAME.KEY.
type tls struct {
	SecretName             string `yaml:"secretName,omitempty"`
	CASecretName           string `yaml:"caSecretName,omitempty"`
	DisableNonTLSListeners bool   `yaml:"disableNonTLSListeners,omitempty"`
}
