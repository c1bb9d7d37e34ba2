package manifest

import (
	"maps"

	"github.com/belay-run/belay/internal/core/model"
)

// This file describes the Kubernetes documents down to the fields that people write most, and leaves what lies
// deeper to Load.

// openSchema takes any value.
func openSchema(description string) *schema { return &schema{Description: description} }

// with describes several fields alike.
func (p properties) with(description string, names ...string) properties {
	for _, name := range names {
		p[name] = openSchema(description)
	}
	return p
}

const (
	ignoredField = "belay ignores it, with a warning."
	refusedField = "belay refuses it, unless it is empty."
)

func kubeSchemas() properties {
	data := func(description string) *schema { return entriesSchema(textSchema()).about(description) }
	all := properties{
		"ConfigMap": kubeSchema("ConfigMap", "Settings for the RabbitmqCluster or SolrCloud that is applied with it.",
			nil, properties{
				"data":       data("Texts, by key."),
				"binaryData": data("Texts in base64, by key."),
			}.with(ignoredField, "immutable")),
		"Secret": kubeSchema("Secret", "Each key is stored as the secret NAME.KEY.", nil, properties{
			"data":       data("Values in base64, by key."),
			"stringData": data("Values as they are, by key."),
			"type":       textSchema().about("It only tells which keys to expect."),
		}.with(ignoredField, "immutable")),
		"RabbitmqCluster": kubeSchema("RabbitmqCluster", "A RabbitMQ cluster, as for its Kubernetes operator.",
			operatorAnnotations(nil),
			properties{"spec": rabbitmqSchema()}.with(ignoredField, "status")),
		"SolrCloud": kubeSchema("SolrCloud", "A SolrCloud and its ZooKeeper, as for its Kubernetes operator.",
			operatorAnnotations(properties{
				ownAnnotations + "java-home": textSchema().about("The folder of the Java to use, on the cells."),
				ownAnnotations + "resolve": textSchema().
					about("Host names, with commas between, that the nodes must be able to look up."),
			}), properties{"spec": solrSchema()}.with(ignoredField, "status")),
	}
	all["List"] = objectSchema(properties{
		"kind":  {},
		"items": {Description: "Kubernetes documents.", Type: []string{"array"}, Items: &schema{Ref: "#"}},
	}.with("belay does not read it.", "apiVersion", "metadata")).about("Several Kubernetes documents in one.")
	return all
}

func kubeSchema(kind, description string, annotations, known properties) *schema {
	known["kind"] = &schema{}
	known["apiVersion"] = &schema{
		Description: "The one version of this kind that belay reads.",
		Enum:        []string{kubeKinds[kind].apiVersion},
	}
	known["metadata"] = objectSchema(properties{
		"name":      textSchema().about("Its name."),
		"namespace": openSchema("belay has no namespaces. Only a SolrCloud's public host names use it."),
		"labels":    {Description: "belay reads only rabbitmq.com/pauseReconciliation.", Type: []string{"object"}},
		"annotations": {
			Description: "Those under " + ownAnnotations + " give what Kubernetes has no field for.",
			Type:        []string{"object"},
			Properties:  annotations,
		},
	}.with(ignoredField, "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers",
		"generateName", "generation", "managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid")).
		needs("name").about("Its name, and belay's annotations.")
	return objectSchema(known).needs("apiVersion", "metadata").about(description)
}

func operatorAnnotations(own properties) properties {
	known := properties{
		ownAnnotations + "routes": textSchema().about("The routes to its main port, with commas between."),
		ownAnnotations + "tags": textSchema().
			about("It runs only on cells with all of these tags, with commas between."),
		ownAnnotations + "user":         textSchema().about("The user to run as, with an optional :group."),
		ownAnnotations + "installation": textSchema().about("The folder in which the cells have it installed."),
	}
	maps.Copy(known, own)
	return known
}

func rabbitmqSchema() *schema {
	return objectSchema(properties{
		"replicas": integerSchema(0, model.MaxMembers).about("How many nodes to run."),
		"image": textSchema().
			about("The image to run. Without one, the nodes run what the cells have installed."),
		"imagePullSecrets": openSchema("The Secret with the registry's credentials, as in [{name: login}]."),
		"resources": openSchema("The memory to reserve and to allow, as in {requests: {memory: 2Gi}, limits: " +
			"{memory: 2Gi}}."),
		"rabbitmq": objectSchema(properties{
			"additionalPlugins": itemsSchema(textSchema()).about("Plugins to enable, beside the usual ones."),
			"additionalConfig":  textSchema().about("Lines for rabbitmq.conf."),
			"advancedConfig":    textSchema().about("The text of advanced.config."),
			"envConfig":         textSchema().about("The text of rabbitmq-env.conf."),
			"erlangInetConfig":  textSchema().about("Lines for Erlang's inet configuration."),
		}).about("RabbitMQ's own configuration."),
		"tls": objectSchema(properties{
			"secretName":             textSchema().about("The Secret that has tls.crt and tls.key."),
			"caSecretName":           textSchema().about("The Secret that has ca.crt, for clients' certificates."),
			"disableNonTLSListeners": booleanSchema().about("Serve only over TLS."),
		}).about("TLS for clients."),
		"secretBackend": openSchema("The Secret with the first user's credentials, " +
			"as in {externalSecret: {name: admin}}."),
		"override": openSchema("Of the statefulSet's template, belay reads the rabbitmq " +
			"container's environment and mounts."),
		"persistence": openSchema("Each node has a lasting folder of no fixed size, " +
			"whatever this says."),
		"skipPostDeploySteps":           booleanSchema().about("Do not rebalance the queues after a restart."),
		"autoEnableAllFeatureFlags":     booleanSchema().about("Enable all feature flags after a restart."),
		"terminationGracePeriodSeconds": integerSchema(0, 1<<31-1).about("How long a node has to stop."),
	}.with(ignoredField, "service", "delayStartSeconds", "affinity", "tolerations")).about("The cluster.")
}

func solrSchema() *schema {
	return objectSchema(properties{
		"replicas": integerSchema(0, model.MaxMembers).about("How many Solr nodes to run."),
		"solrImage": openSchema("The image to run, as in {repository: solr, tag: 10.0.0}. " +
			"Without one, the nodes run what the cells have installed."),
		"solrJavaMem":  textSchema().about("Java's options for memory, as in -Xms1g -Xmx1g."),
		"solrOpts":     textSchema().about("Further options for Java."),
		"solrZkOpts":   textSchema().about("Java's options for calling ZooKeeper."),
		"solrGCTune":   textSchema().about("Java's options for garbage collection."),
		"solrLogLevel": textSchema().about("Solr's log level, such as INFO or WARN."),
		"solrModules":  itemsSchema(textSchema()).about("The modules to load."),
		"zookeeperRef": openSchema("A ZooKeeper for belay to run, as in {provided: {replicas: " +
			"3}}, or the connectionInfo of another."),
		"dataStorage": openSchema("What becomes of the nodes' data, as in {persistent: " +
			"{reclaimPolicy: Retain}}."),
		"solrAddressability": openSchema("Public host names, as in {external: {method: Ingress, domainName: " +
			"example.com}}."),
		"updateStrategy": openSchema("How many nodes and replicas may be away at once during a restart."),
		"solrSecurity":   openSchema("Authentication, as in {authenticationType: Basic}."),
		"customSolrKubeOptions": openSchema("Of podOptions, belay reads the memory, " +
			"the environment and the time to stop."),
		"scaling": objectSchema(properties{
			"vacatePodsOnScaleDown": booleanSchema().about("Move replicas off a node before it is removed."),
			"populatePodsOnScaleUp": booleanSchema().about("Move replicas onto new nodes."),
		}).about("What becomes of replicas when the count changes."),
	}.with(ignoredField, "busyBoxImage", "availability").
		with(refusedField, "backupRepositories", "additionalLibs", "solrTLS", "solrClientTLS")).about("The cloud.")
}
