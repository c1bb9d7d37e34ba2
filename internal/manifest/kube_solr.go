package manifest

import (
	"cmp"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/solr"
)

const (
	ownPorts = "belay gives each member its ports, apps reach the cloud at ${app.NAME}, " +
		"and routers serve it on their own port"
	folderOnly = "each member has a folder on its cell's disk, of no fixed size"
)

// solrCloud reads a document of the kind SolrCloud.
func (d *document) solrCloud(root value) *model.Manifest {
	c := solr.Cloud{KeepVolumes: true}
	var routes []*model.Route
	var replicas *int32
	var namespace *value
	var image podImage
	d.kubeObject(root, fields{
		"metadata": d.metadata(root, metadata{
			name:      &c.Name,
			namespace: func(v value) { namespace = &v },
			annotations: fields{
				ownAnnotations + "routes":       func(v value) { routes = commaList(d, v, "routes", d.route) },
				ownAnnotations + "tags":         func(v value) { c.Tags = commaList(d, v, "tags", d.text) },
				ownAnnotations + "resolve":      func(v value) { c.Resolve = commaList(d, v, "resolve", d.domain) },
				ownAnnotations + "user":         func(v value) { c.User, d.lines["user"] = d.text(v), v.line },
				ownAnnotations + "installation": func(v value) { c.Installation = d.onCells(v, &image) },
				ownAnnotations + "java-home":    func(v value) { c.JavaHome = d.onCells(v, &image) },
			},
		}),
		"spec":   func(v value) { replicas = d.solrSpec(v, &c, &image) },
		"status": d.ignored("`belay status` shows the present one"),
	})
	c.Image, c.PullSecret = d.chooseImage(image)
	if namespace != nil && c.External == nil {
		d.warn(*namespace, noNamespaces)
	} else if namespace != nil && !namespace.isEmpty() {
		c.Namespace = d.text(*namespace)
		if model.ValidateAppName(c.Namespace) != nil {
			d.fail(*namespace, model.Quote(c.Namespace)+" cannot be part of a host name",
				"use lower-case letters, digits and hyphens")
		}
	}
	if len(d.failed) == 0 {
		// So that it is not reported again for each thing that is named after it.
		d.check(value{&node{line: d.place("name").line}, "name"}, model.ValidateAppName(c.Name))
	}
	if len(d.failed) > 0 {
		// Its host names would only repeat those problems, under fields that the document does not have.
		c.External = nil
	}
	cloud, ensemble := solr.Compile(c)
	cloud.Instances, cloud.Routes, d.companion = replicas, append(routes, cloud.Routes...), ensemble
	return cloud
}

func (d *document) solrSpec(v value, c *solr.Cloud, image *podImage) (replicas *int32) {
	options := func(into *string) func(value) { return d.checked(into, d.private, solr.CheckOptions) }
	d.object(v, "{replicas: 3}", fields{
		"replicas":    func(v value) { replicas, d.lines["instances"] = new(d.integer(v)), v.line },
		"solrJavaMem": options(&c.JavaMem),
		"solrOpts":    options(&c.Opts),
		"solrZkOpts":  options(&c.ZkOpts),
		"solrGCTune":  options(&c.GCTune),
		"solrLogLevel": d.checked(&c.LogLevel, func(v value) string {
			return cmp.Or(strings.ToUpper(d.text(v)), "INFO")
		}, solr.CheckLogLevel),
		"solrModules": func(v value) {
			c.Modules = items(d, v, func(v value) (name string) {
				d.checked(&name, d.text, solr.CheckModule)(v)
				return name
			})
		},
		"zookeeperRef":          func(v value) { d.zookeeperRef(v, c) },
		"dataStorage":           func(v value) { d.solrStorage(v, c) },
		"solrAddressability":    func(v value) { c.External = d.addressability(v) },
		"updateStrategy":        func(v value) { d.updateStrategy(v, c) },
		"solrSecurity":          func(v value) { c.Security = d.solrSecurity(v) },
		"customSolrKubeOptions": func(v value) { d.solrKubeOptions(v, c, image) },
		"scaling": func(v value) {
			d.object(v, "{vacatePodsOnScaleDown: true}", fields{
				"vacatePodsOnScaleDown": func(v value) { c.NoVacate = !d.boolean(v) },
				"populatePodsOnScaleUp": func(v value) { c.NoPopulate = !d.boolean(v) },
			})
		},
		"solrImage":    func(v value) { d.solrImage(v, image) },
		"busyBoxImage": d.ignored(onlyKubernetes),
		"availability": d.ignored("a drain stops one node at a time, within maxShardReplicasUnavailable"),
		"backupRepositories": d.refused("belay does not set them up",
			"remove it; Solr backs up to a path that -Dsolr.security.allow.paths in solrOpts allows"),
		"additionalLibs": d.refused("belay does not read it",
			"name the folder on the cells with -Dsolr.sharedLib in solrOpts"),
	}.with(d.refused("belay runs Solr without TLS",
		"remove it, and keep the cells' network private"), "solrTLS", "solrClientTLS"))
	return replicas
}

var reclaimPolicies = map[string]solr.Storage{"retain": solr.Retain, "delete": solr.Delete}

// persistent reads the settings of lasting storage, of which only the policy means something here.
func (d *document) persistent(v value, ignored ...string) solr.Storage {
	storage := solr.Retain
	d.object(v, "{reclaimPolicy: Retain}", fields{
		"reclaimPolicy": func(v value) { storage = choice(d, v, reclaimPolicies) },
	}.with(d.ignored(folderOnly), ignored...))
	return storage
}

func (d *document) solrStorage(v value, c *solr.Cloud) {
	d.object(v, "{persistent: {reclaimPolicy: Retain}}", fields{
		"persistent": func(v value) { c.Storage, c.KeepVolumes = d.persistent(v, "pvcTemplate"), false },
		"ephemeral": func(v value) {
			c.KeepVolumes = false
			d.object(v, "{emptyDir: {}}", fields{
				"emptyDir": d.ignored(folderOnly),
				"hostPath": d.refused("belay keeps each member's data in its cell's data folder",
					"remove it, or use persistent"),
			})
		},
	})
	d.either(v, "persistent", "ephemeral")
	d.notBare(v, "persistent")
}

func (d *document) updateStrategy(v value, c *solr.Cloud) {
	budget := func(into *solr.Budget) func(value) {
		return func(v value) {
			*into = solr.Budget(d.text(v))
			d.check(v, into.Check())
		}
	}
	d.object(v, "{method: Managed}", fields{
		"method": func(v value) {
			if strings.EqualFold(d.text(v), "Manual") {
				d.fail(v, "belay would restart the nodes unasked",
					"remove it; `belay pause` holds restarts back until `belay resume`")
			}
			c.InIndexOrder = choice(d, v, map[string]bool{"managed": false, "statefulset": true})
		},
		"managed": func(v value) {
			d.object(v, "{maxPodsUnavailable: 1}", fields{
				"maxPodsUnavailable":          budget(&c.MaxPodsUnavailable),
				"maxShardReplicasUnavailable": budget(&c.MaxShardReplicasUnavailable),
			})
		},
		"restartSchedule": d.ignored("run `belay restart` from a timer instead"),
	})
}

func (d *document) solrSecurity(v value) *solr.Security {
	s := new(solr.Security)
	d.object(v, "{authenticationType: Basic}", fields{
		"authenticationType": func(v value) { choice(d, v, map[string]bool{"basic": true}) },
		"basicAuthSecret":    func(v value) { s.Secret = d.secretWith(v, "username", "password") },
		"probesRequireAuth":  d.ignored("belay's probe always has credentials"),
		"bootstrapSecurityJson": func(v value) {
			var name, key string
			d.object(v, "{name: security, key: security.json}", fields{
				"name":     func(v value) { name = d.text(v) },
				"key":      func(v value) { key = d.text(v) },
				"optional": d.ignored("it must exist"),
			})
			s.Bootstrap = d.lookUp(v, objectName{kindSecret, name}, key)[key]
		},
	})
	d.required(v, "authenticationType", "write authenticationType: Basic")
	if s.Bootstrap != "" {
		d.required(v, "basicAuthSecret", "name a Secret with the username and password of one of that file's users")
	}
	return s
}
