// Package rabbitmq reads a RabbitmqCluster, compiles it to a StatefulApp, and gives that app's status in the terms of
// RabbitMQ's operator.
//
// It is pure. A change in what a cluster compiles to restarts every such cluster at its next apply, so the
// spec holds only what a restart is the right way to change. The rest is worked out on the cell by package node.
package rabbitmq

import (
	"math"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/schema"
)

const (
	kindName   = "RabbitmqCluster"
	pauseLabel = "rabbitmq.com/pauseReconciliation"
)

// Kind is its entry in the registry.
var Kind = kube.Kind{
	Name:        kindName,
	APIVersion:  "rabbitmq.com/v1beta1",
	Description: "A RabbitMQ cluster, as for its Kubernetes operator.",
	Fields:      schema.Properties{"spec": specSchema},
	Labels:      schema.Properties{pauseLabel: schema.Any("With true, no member restarts and no hook runs.")},
	Compile:     read,
	Conditions:  conditions,
	Command:     Command,
}

var specSchema = schema.Object(schema.Properties{
	"replicas": schema.Integer(0, model.MaxMembers).About("How many nodes to run."),
	"image":    schema.Text.About("The image to run. Without one, the nodes run what the cells have installed."),
	"resources": schema.Any(
		"The memory to reserve and to allow, as in {requests: {memory: 2Gi}, limits: {memory: 2Gi}}."),
	"rabbitmq": schema.Object(schema.Properties{
		"additionalPlugins": schema.List(schema.Text).About("Plugins to enable, beside the usual ones."),
		"additionalConfig":  schema.Text.About("Lines for rabbitmq.conf."),
		"advancedConfig":    schema.Text.About("The text of advanced.config."),
		"envConfig":         schema.Text.About("The text of rabbitmq-env.conf."),
		"erlangInetConfig":  schema.Text.About("Lines for Erlang's inet configuration."),
	}).About("RabbitMQ's own configuration."),
	"tls": schema.Object(schema.Properties{
		"secretName":             schema.Text.About("The Secret that has tls.crt and tls.key."),
		"caSecretName":           schema.Text.About("The Secret that has ca.crt, for clients' certificates."),
		"disableNonTLSListeners": schema.Boolean.About("Serve only over TLS."),
	}).About("TLS for clients."),
	"override": schema.Any(
		"Of the statefulSet's template, belay reads the rabbitmq container's environment and mounts."),
	"secretBackend": schema.Any(
		"The Secret with the first user's credentials, as in {externalSecret: {name: admin}}."),

	"imagePullSecrets": schema.Any("The Secret with the registry's credentials, as in [{name: login}]."),
	"persistence":      schema.Any("Each node has a lasting folder of no fixed size, whatever this says."),

	"skipPostDeploySteps":           schema.Boolean.About("Do not rebalance the queues after a restart."),
	"autoEnableAllFeatureFlags":     schema.Boolean.About("Enable all feature flags after a restart."),
	"terminationGracePeriodSeconds": schema.Integer(0, math.MaxInt32).About("How long a node has to stop."),
}.With(kube.IgnoredField, "service", "delayStartSeconds", "affinity", "tolerations")).About("The cluster.")
