package rabbitmq

import (
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

type (
	value  = yamldoc.Value
	fields = yamldoc.Fields
)

// reader reads a document into the settings of a cluster.
type reader struct {
	*kube.Document
	c cluster
}

func read(d *kube.Document) (app, companion *model.Manifest) {
	r := reader{d, cluster{Env: map[string]string{}, Mounts: map[string]string{}}}
	c := &r.c
	d.ReadOperator(kube.Operator{
		Spec:      r.spec(),
		Namespace: kube.NoNamespaces,
		Labels:    fields{pauseLabel: kube.Bool(&c.Paused)},
		Route:     readTCPRoute,
	})
	c.Name = d.Name
	c.Software = d.Software
	c.Placement = d.Placement
	if c.Image != "" && len(d.Failed) == 0 {
		d.At("spec.rabbitmq.additionalConfig").Check(CheckContainerConfig(c.AdditionalConfig))
	}
	return c.compile(), nil
}

func readTCPRoute(v value) *model.Route {
	route := yamldoc.Parsed(model.ParseRoute)(v)
	if route.GetHost() != "" {
		v.Fail(model.Quote(v.Raw)+" is a route for HTTP, and the main port is not", `write one such as "tcp://:5672"`)
	}
	return route
}

var ownRoutes = kube.Ignored("apps reach it at ${app.NAME}, and the annotation belay.run/routes makes it public")

func (r *reader) spec() func(value) {
	c := &r.c
	return kube.Object("{replicas: 3}", fields{
		"replicas":  r.Replicas,
		"resources": func(v value) { c.MemoryRequest, c.MemoryLimit = kube.Resources(v) },
		"rabbitmq": kube.Object("{additionalPlugins: [rabbitmq_shovel]}", fields{
			"additionalPlugins": kube.List(&c.Plugins, kube.Checked(value.Text, checkPlugin)),
			"additionalConfig":  kube.Set(&c.AdditionalConfig, kube.Checked(value.Private, checkConfig)),
			"advancedConfig":    kube.Set(&c.AdvancedConfig, kube.Checked(value.Private, checkAdvancedConfig)),
			"envConfig":         kube.Set(&c.EnvConfig, kube.Checked(value.Private, checkEnvConfig)),
			"erlangInetConfig":  kube.Set(&c.ErlangInetConfig, value.Private),
		}),
		"secretBackend": kube.Object("{externalSecret: {name: admin}}", fields{
			"vault": kube.Refused("belay does not read from Vault", "use externalSecret and spec.tls, with Secrets"),
			"externalSecret": kube.Object("{name: admin}", fields{
				"name": kube.Set(&c.ExternalSecret, r.SecretWith("default_user.conf")),
			}),
		}),
		"tls":                           r.readTLS,
		"override":                      r.override(),
		"persistence":                   persistence(),
		"skipPostDeploySteps":           kube.Bool(&c.SkipPostDeploySteps),
		"autoEnableAllFeatureFlags":     kube.Bool(&c.AutoEnableAllFeatureFlags),
		"terminationGracePeriodSeconds": kube.Set(&c.GraceSeconds, kube.GraceSeconds),
		"image":                         r.Image,
		"imagePullSecrets":              r.PullSecrets,
		"service":                       ownRoutes,
		"delayStartSeconds":             kube.Ignored("members' names resolve from their start"),
	}.With(kube.OwnScheduling, "affinity", "tolerations"))
}

func (r *reader) readTLS(v value) {
	var t tls
	v.Object("{secretName: certificate}", fields{
		"secretName":             kube.Set(&t.SecretName, r.SecretWith("tls.crt", "tls.key")),
		"caSecretName":           kube.Set(&t.CASecretName, r.SecretWith("ca.crt")),
		"disableNonTLSListeners": kube.Bool(&t.DisableNonTLSListeners),
	})
	if t.SecretName == "" && t != (tls{}) {
		v.Fail("there is no certificate", "add secretName, naming a Secret that has tls.crt and tls.key")
		return
	}
	r.c.TLS = t
}

func persistence() func(value) {
	noFixedSize := kube.Ignored("each member has a lasting folder on its cell's disk, of no fixed size")
	ephemeral := kube.Refused("it asks for data that ends with its member, and belay would keep it", "remove it")
	return kube.Object("{storage: 10Gi}", fields{
		"storage": func(v value) {
			if kube.Quantity(v) == 0 {
				ephemeral(v)
			}
			noFixedSize(v)
		},
		"storageClassName": noFixedSize,
		"emptyDir":         ephemeral,
	})
}

func (r *reader) override() func(value) {
	withSpec := func(read func(value)) func(value) {
		return kube.Object("{spec: {...}}", fields{"metadata": kube.OnlyKubernetes, "spec": read})
	}
	pod := kube.Pod{
		Container: "rabbitmq", CheckVariable: checkVariable, CheckMount: checkMount, Env: r.c.Env, Mounts: r.c.Mounts,
	}
	statefulSet := kube.Object("{template: {...}}", fields{
		"template":             withSpec(r.PodSpec(pod)),
		"replicas":             kube.Refused("belay does not read it here", "move it to spec.replicas"),
		"volumeClaimTemplates": kube.Refused(kube.OneVolume, "remove it"),
		"updateStrategy": kube.Refused("belay restarts every member in turn",
			"remove it; `belay pause` holds a rollout"),
		"persistentVolumeClaimRetentionPolicy": kube.Refused("belay keeps volumes until `belay volume rm`",
			"remove it"),
	}.With(kube.OnlyKubernetes, "minReadySeconds", "podManagementPolicy", "selector", "serviceName"))
	return kube.Object("{statefulSet: {...}}", fields{"service": ownRoutes, "statefulSet": withSpec(statefulSet)})
}
