// Package solr reads a SolrCloud, and compiles it to a StatefulApp and its provided ZooKeeper to a second one.
//
// It is pure. A change in what a cloud compiles to restarts every such cloud at its next apply, so the
// spec holds only what a restart is the right way to change. The rest is worked out on the cell by package node.
package solr

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/schema"
)

const (
	kindName           = "SolrCloud"
	javaHomeAnnotation = kube.Annotation + "java-home"
	resolveAnnotation  = kube.Annotation + "resolve"
)

// Kind is its entry in the registry.
var Kind = kube.Kind{
	Name:        kindName,
	APIVersion:  "solr.apache.org/v1beta1",
	Description: "A SolrCloud and its ZooKeeper, as for its Kubernetes operator.",
	Fields:      schema.Properties{"spec": specSchema},
	Annotations: schema.Properties{
		javaHomeAnnotation: schema.Text.About("The folder of the Java to use, on the cells."),
		resolveAnnotation: schema.Text.About(
			"Host names, with commas between, that the nodes must be able to look up."),
	},
	Compile: read,
	Command: Command,
}

var specSchema = schema.Object(schema.Properties{
	"replicas": schema.Integer(0, model.MaxMembers).About("How many Solr nodes to run."),
	"solrImage": schema.Any("The image to run, as in {repository: solr, tag: 10.0.0}. " +
		"Without one, the nodes run what the cells have installed."),
	"solrJavaMem":  schema.Text.About("Java's options for memory, as in -Xms1g -Xmx1g."),
	"solrOpts":     schema.Text.About("Further options for Java."),
	"solrZkOpts":   schema.Text.About("Java's options for calling ZooKeeper."),
	"solrGCTune":   schema.Text.About("Java's options for garbage collection."),
	"solrLogLevel": schema.Text.About("Solr's log level, such as INFO or WARN."),
	"solrModules":  schema.List(schema.Text).About("The modules to load."),
	"zookeeperRef": schema.Any(
		"A ZooKeeper for belay to run, as in {provided: {replicas: 3}}, or the connectionInfo of another."),
	"solrAddressability": schema.Any(
		"Public host names, as in {external: {method: Ingress, domainName: example.com}}."),

	"dataStorage": schema.Any("What becomes of the nodes' data, as in {persistent: {reclaimPolicy: Retain}}."),

	"updateStrategy":        schema.Any("How many nodes and replicas may be away at once during a restart."),
	"solrSecurity":          schema.Any("Authentication, as in {authenticationType: Basic}."),
	"customSolrKubeOptions": schema.Any("Of podOptions, belay reads the memory, the environment and the time to stop."),
	"scaling": schema.Object(schema.Properties{
		"vacatePodsOnScaleDown": schema.Boolean.About("Move replicas off a node before it is removed."),
		"populatePodsOnScaleUp": schema.Boolean.About("Move replicas onto new nodes."),
	}).About("What becomes of replicas when the count changes."),
}.
	With(kube.IgnoredField, "busyBoxImage", "availability").
	With(kube.RefusedField, "backupRepositories", "additionalLibs", "solrTLS", "solrClientTLS")).About("The cloud.")
