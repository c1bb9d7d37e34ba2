package solr

import (
	"cmp"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

type (
	value  = yamldoc.Value
	fields = yamldoc.Fields
)

// reader reads a document into the settings of a cloud.
type reader struct {
	*kube.Document
	c *cloud
}

func read(d *kube.Document) (app, companion *model.Manifest) {
	c := &cloud{KeepVolumes: true}
	var namespace value
	d.ReadOperator(kube.Operator{
		Spec:      reader{d, c}.spec(),
		Namespace: func(v value) { namespace = v },
		Annotations: fields{
			resolveAnnotation:  kube.Set(&c.Resolve, kube.CommaList("resolve", value.Domain)),
			javaHomeAnnotation: kube.Set(&c.JavaHome, d.FolderOnCells),
		},
		Route: yamldoc.Parsed(model.ParseRoute),
	})
	c.Name = d.Name
	c.Software = d.Software
	c.Placement = d.Placement
	if c.External == nil {
		kube.NoNamespaces(namespace)
	} else if !namespace.IsEmpty() {
		c.Namespace = namespace.Text()
		if model.ValidateAppName(c.Namespace) != nil {
			namespace.Fail(model.Quote(c.Namespace)+" cannot be part of a host name",
				"use lower-case letters, digits and hyphens")
		}
	}
	if len(d.Failed) > 0 {
		// Its host names would only repeat those problems, under fields that the document does not have.
		c.External = nil
	}
	return c.compile()
}

func (r reader) spec() func(value) {
	c := r.c
	javaOptions := kube.Checked(value.Private, checkOptions)
	logLevel := func(v value) string { return cmp.Or(strings.ToUpper(v.Text()), "INFO") }
	noTLS := kube.Refused("belay runs Solr without TLS", "remove it, and keep the cells' network private")
	return kube.Object("{replicas: 3}", fields{
		"replicas":              r.Replicas,
		"solrJavaMem":           kube.Set(&c.JavaMem, javaOptions),
		"solrOpts":              kube.Set(&c.Opts, javaOptions),
		"solrZkOpts":            kube.Set(&c.ZkOpts, javaOptions),
		"solrGCTune":            kube.Set(&c.GCTune, javaOptions),
		"solrLogLevel":          kube.Set(&c.LogLevel, kube.Checked(logLevel, checkLogLevel)),
		"solrModules":           kube.List(&c.Modules, kube.Checked(value.Text, checkModule)),
		"zookeeperRef":          r.readZooKeeperRef,
		"dataStorage":           r.readStorage,
		"solrAddressability":    r.addressability(),
		"updateStrategy":        r.updateStrategy(),
		"solrSecurity":          r.readSecurity,
		"customSolrKubeOptions": r.kubeOptions(),
		"solrImage":             r.readImage,
		"scaling": kube.Object("{vacatePodsOnScaleDown: true}", fields{
			"vacatePodsOnScaleDown": func(v value) { c.NoVacate = !v.Bool() },
			"populatePodsOnScaleUp": func(v value) { c.NoPopulate = !v.Bool() },
		}),
		"busyBoxImage": kube.OnlyKubernetes,
		"availability": kube.Ignored("a drain stops one node at a time, within maxShardReplicasUnavailable"),
		"backupRepositories": kube.Refused("belay does not set them up",
			"remove it; Solr backs up to a path that -Dsolr.security.allow.paths in solrOpts allows"),
		"additionalLibs": kube.Refused("belay does not read it",
			"name the folder on the cells with -Dsolr.sharedLib in solrOpts"),
	}.With(noTLS, "solrTLS", "solrClientTLS"))
}

var noFixedSize = kube.Ignored("each member has a folder on its cell's disk, of no fixed size")

// readPersistent reads the settings of lasting storage, of which only the policy means something here.
func readPersistent(v value, ignored ...string) storage {
	policy := retainStorage
	v.Object("{reclaimPolicy: Retain}", fields{
		"reclaimPolicy": func(v value) {
			policy = yamldoc.Choice(v, map[string]storage{"retain": retainStorage, "delete": deleteStorage})
		},
	}.With(noFixedSize, ignored...))
	return policy
}

func (r reader) readStorage(v value) {
	v.Object("{persistent: {reclaimPolicy: Retain}}", fields{
		"persistent": func(v value) {
			r.c.KeepVolumes = false
			r.c.Storage = readPersistent(v, "pvcTemplate")
		},
		"ephemeral": func(v value) {
			r.c.KeepVolumes = false
			v.Object("{emptyDir: {}}", fields{
				"emptyDir": noFixedSize,
				"hostPath": kube.Refused("belay keeps each member's data in its cell's data folder",
					"remove it, or use persistent"),
			})
		},
	})
	kube.RefuseBoth(v, "persistent", "ephemeral")
	kube.RefuseBare(v, "persistent")
}

func (r reader) updateStrategy() func(value) {
	readBudget := func(v value) Budget {
		budget := Budget(v.Text())
		v.Check(budget.Check())
		return budget
	}
	return kube.Object("{method: Managed}", fields{
		"method": func(v value) {
			if strings.EqualFold(v.Text(), "Manual") {
				v.Fail("belay would restart the nodes unasked",
					"remove it; `belay pause` holds restarts back until `belay resume`")
			}
			r.c.InIndexOrder = yamldoc.Choice(v, map[string]bool{"managed": false, "statefulset": true})
		},
		"managed": kube.Object("{maxPodsUnavailable: 1}", fields{
			"maxPodsUnavailable":          kube.Set(&r.c.MaxPodsUnavailable, readBudget),
			"maxShardReplicasUnavailable": kube.Set(&r.c.MaxShardReplicasUnavailable, readBudget),
		}),
		"restartSchedule": kube.Ignored("run `belay restart` from a timer instead"),
	})
}

func (r reader) readSecurity(v value) {
	s := new(security)
	v.Object("{authenticationType: Basic}", fields{
		"authenticationType":    func(v value) { yamldoc.Choice(v, map[string]bool{"basic": true}) },
		"basicAuthSecret":       kube.Set(&s.Secret, r.SecretWith("username", "password")),
		"probesRequireAuth":     kube.Ignored("belay's probe always has credentials"),
		"bootstrapSecurityJson": kube.Set(&s.Bootstrap, r.SecretKey("{name: security, key: security.json}")),
	})
	kube.Require(v, "authenticationType", "write authenticationType: Basic")
	if s.Bootstrap != "" {
		kube.Require(v, "basicAuthSecret", "name a Secret with the username and password of one of that file's users")
	}
	r.c.Security = s
}
