package manifest

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
)

const additionalConfig model.FieldPath = "spec.rabbitmq.additionalConfig"

// rabbitmqCluster reads a document of the kind RabbitmqCluster.
func (d *document) rabbitmqCluster(root value) *model.Manifest {
	var c rabbitmq.Cluster
	var routes []*model.Route
	var replicas *int32
	var image podImage
	d.kubeObject(root, fields{
		"metadata": d.metadata(root, metadata{
			name:   &c.Name,
			labels: fields{"rabbitmq.com/pauseReconciliation": func(v value) { c.Paused = d.boolean(v) }},
			annotations: fields{
				ownAnnotations + "routes":       func(v value) { routes = commaList(d, v, "routes", d.tcpRoute) },
				ownAnnotations + "tags":         func(v value) { c.Tags = commaList(d, v, "tags", d.text) },
				ownAnnotations + "user":         func(v value) { c.User, d.lines["user"] = d.text(v), v.line },
				ownAnnotations + "installation": func(v value) { c.Installation = d.onCells(v, &image) },
			},
		}),
		"spec":   func(v value) { replicas = d.rabbitmqSpec(v, &c, &image) },
		"status": d.ignored("`belay status` shows the present one"),
	})
	c.Image, c.PullSecret = d.chooseImage(image)
	if c.Image != "" && len(d.failed) == 0 {
		d.check(value{&node{line: d.lines[additionalConfig]}, additionalConfig},
			rabbitmq.CheckContainedConfig(c.AdditionalConfig))
	}
	if len(d.failed) == 0 {
		// So that it is not reported again for each secret that is named after it.
		d.check(value{&node{line: d.place("name").line}, "name"}, model.ValidateAppName(c.Name))
	}
	m := rabbitmq.Compile(c)
	m.Instances, m.Routes = replicas, routes
	return m
}

func (d *document) tcpRoute(v value) *model.Route {
	route := d.route(v)
	if route.GetHost() != "" {
		d.fail(v, model.Quote(v.text)+" is a route for HTTP, and the main port is not",
			`write one such as "tcp://:5672"`)
	}
	return route
}

func (d *document) rabbitmqSpec(v value, c *rabbitmq.Cluster, image *podImage) (replicas *int32) {
	d.object(v, "{replicas: 3}", fields{
		"replicas":                  func(v value) { replicas, d.lines["instances"] = new(d.integer(v)), v.line },
		"resources":                 func(v value) { c.MemoryRequest, c.MemoryLimit = d.resources(v) },
		"rabbitmq":                  func(v value) { d.rabbitmqConfig(v, c) },
		"tls":                       func(v value) { c.TLS = d.rabbitmqTLS(v) },
		"secretBackend":             func(v value) { c.ExternalSecret = d.secretBackend(v) },
		"override":                  func(v value) { d.rabbitmqOverride(v, c, image) },
		"persistence":               d.persistence,
		"skipPostDeploySteps":       func(v value) { c.SkipPostDeploySteps = d.boolean(v) },
		"autoEnableAllFeatureFlags": func(v value) { c.AutoEnableAllFeatureFlags = d.boolean(v) },
		"terminationGracePeriodSeconds": func(v value) {
			c.GraceSeconds, d.lines["stop_timeout"] = new(d.integer(v)), v.line
		},
		"image":             func(v value) { image.name = d.imageName(v) },
		"imagePullSecrets":  d.pullSecrets(image),
		"service":           d.ignored(ownRoutes),
		"delayStartSeconds": d.ignored("members' names resolve from their start"),
	}.with(d.ignored(ownScheduling), "affinity", "tolerations"))
	return replicas
}

const ownRoutes = "apps reach it at ${app.NAME}, and the annotation " + ownAnnotations + "routes makes it public"

func (d *document) rabbitmqConfig(v value, c *rabbitmq.Cluster) {
	d.object(v, "{additionalPlugins: [rabbitmq_shovel]}", fields{
		"additionalPlugins": func(v value) {
			c.Plugins = items(d, v, func(v value) (name string) {
				d.checked(&name, d.text, rabbitmq.CheckPlugin)(v)
				return name
			})
		},
		"additionalConfig": func(v value) {
			d.checked(&c.AdditionalConfig, d.private, rabbitmq.CheckConfig)(v)
			d.lines[additionalConfig] = v.line
		},
		"advancedConfig":   d.checked(&c.AdvancedConfig, d.private, rabbitmq.CheckAdvancedConfig),
		"envConfig":        d.checked(&c.EnvConfig, d.private, rabbitmq.CheckEnvConfig),
		"erlangInetConfig": func(v value) { c.ErlangInetConfig = d.private(v) },
	})
}

func (d *document) rabbitmqTLS(v value) (tls rabbitmq.TLS) {
	d.object(v, "{secretName: certificate}", fields{
		"secretName":             func(v value) { tls.SecretName = d.secretWith(v, "tls.crt", "tls.key") },
		"caSecretName":           func(v value) { tls.CASecretName = d.secretWith(v, "ca.crt") },
		"disableNonTLSListeners": func(v value) { tls.DisableNonTLSListeners = d.boolean(v) },
	})
	if tls.SecretName == "" && tls != (rabbitmq.TLS{}) {
		d.fail(v, "there is no certificate", "add secretName, naming a Secret that has tls.crt and tls.key")
		return rabbitmq.TLS{}
	}
	return tls
}

func (d *document) secretBackend(v value) (external string) {
	d.object(v, "{externalSecret: {name: admin}}", fields{
		"vault": d.refused("belay does not read from Vault", "use externalSecret and spec.tls, with Secrets"),
		"externalSecret": func(v value) {
			d.object(v, "{name: admin}", fields{
				"name": func(v value) { external = d.secretWith(v, "default_user.conf") },
			})
		},
	})
	return external
}

func (d *document) persistence(v value) {
	const why = "each member has a lasting folder on its cell's disk, of no fixed size"
	ephemeral := d.refused("it asks for data that ends with its member, and belay would keep it", "remove it")
	d.object(v, "{storage: 10Gi}", fields{
		"storage": func(v value) {
			if d.quantity(v) == 0 {
				ephemeral(v)
			}
			d.warn(v, why)
		},
		"storageClassName": d.ignored(why),
		"emptyDir":         ephemeral,
	})
}

func (d *document) rabbitmqOverride(v value, c *rabbitmq.Cluster, image *podImage) {
	p := &pod{
		container: "rabbitmq", checkVariable: rabbitmq.CheckVariable, checkMount: rabbitmq.CheckMount,
		env: map[string]string{}, mounts: map[string]string{}, image: image,
	}
	withSpec := func(read func(value)) func(value) {
		return func(v value) {
			d.object(v, "{spec: {...}}", fields{"metadata": d.ignored(onlyKubernetes), "spec": read})
		}
	}
	d.object(v, "{statefulSet: {...}}", fields{
		"service": d.ignored(ownRoutes),
		"statefulSet": withSpec(func(v value) {
			d.object(v, "{template: {...}}", fields{
				"template":             withSpec(func(v value) { d.podSpec(v, p) }),
				"replicas":             d.refused("belay does not read it here", "move it to spec.replicas"),
				"volumeClaimTemplates": d.refused(oneVolume, "remove it"),
				"updateStrategy": d.refused("belay restarts every member in turn",
					"remove it; `belay pause` holds a rollout"),

				"persistentVolumeClaimRetentionPolicy": d.refused("belay keeps volumes until `belay volume rm`",
					"remove it"),
			}.with(d.ignored(onlyKubernetes), "minReadySeconds", "podManagementPolicy", "selector", "serviceName"))
		}),
	})
	c.Env, c.Mounts = p.env, p.mounts
}
