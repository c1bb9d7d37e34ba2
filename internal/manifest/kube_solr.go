package manifest

import (
	"cmp"
	"strings"

	"github.com/belay-run/belay/internal/apps/solr"
	"github.com/belay-run/belay/internal/model"
)

const (
	ownPorts   = "belay gives each member its ports, apps reach the cloud at ${app.NAME}, and routers serve it on their own port"
	folderOnly = "each member has a folder on its cell's disk, of no fixed size"
)

// solrCloud reads a document of the kind SolrCloud.
func (d *document) solrCloud(root value) *model.Manifest {
	var c solr.Cloud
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
			d.fail(*namespace, model.Quote(c.Namespace)+" cannot be part of a host name", "use lower-case letters, digits and hyphens")
		}
	}
	if len(d.failed) == 0 {
		// So that it is not reported again for each thing that is named after it.
		d.check(value{&node{line: d.place("name").line}, "name"}, model.ValidateAppName(c.Name))
	}
	if len(d.failed) > 0 {
		c.External = nil // Its host names would only repeat those problems, under fields that the document does not have.
	}
	cloud, ensemble := solr.Compile(c)
	cloud.Instances, cloud.Routes, d.companion = replicas, append(routes, cloud.Routes...), ensemble
	return cloud
}

func (d *document) solrSpec(v value, c *solr.Cloud, image *podImage) (replicas *int32) {
	options := func(into *string) func(value) { return d.checked(into, d.private, solr.CheckOptions) }
	d.object(v, "{replicas: 3}", fields{
		"replicas":     func(v value) { replicas, d.lines["instances"] = new(d.integer(v)), v.line },
		"solrJavaMem":  options(&c.JavaMem),
		"solrOpts":     options(&c.Opts),
		"solrZkOpts":   options(&c.ZkOpts),
		"solrGCTune":   options(&c.GCTune),
		"solrLogLevel": d.checked(&c.LogLevel, func(v value) string { return cmp.Or(strings.ToUpper(d.text(v)), "INFO") }, solr.CheckLogLevel),
		"solrModules": func(v value) {
			c.Modules = items(d, v, func(v value) (name string) {
				d.checked(&name, d.text, solr.CheckModule)(v)
				return name
			})
		},
		"zookeeperRef":          func(v value) { d.zookeeperRef(v, c) },
		"dataStorage":           func(v value) { c.Storage = d.solrStorage(v) },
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
		"solrImage":          func(v value) { d.solrImage(v, image) },
		"busyBoxImage":       d.ignored(onlyKubernetes),
		"availability":       d.ignored("a drain stops one node at a time, within maxShardReplicasUnavailable"),
		"backupRepositories": d.refused("belay does not set them up", "remove it; Solr backs up to a path that -Dsolr.security.allow.paths in solrOpts allows"),
		"additionalLibs":     d.refused("belay does not read it", "name the folder on the cells with -Dsolr.sharedLib in solrOpts"),
	}.with(d.refused("belay runs Solr without TLS", "remove it, and keep the cells' network private"), "solrTLS", "solrClientTLS"))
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

func (d *document) solrStorage(v value) (storage solr.Storage) {
	d.object(v, "{persistent: {reclaimPolicy: Retain}}", fields{
		"persistent": func(v value) { storage = d.persistent(v, "pvcTemplate") },
		"ephemeral": func(v value) {
			d.object(v, "{emptyDir: {}}", fields{
				"emptyDir": d.ignored(folderOnly),
				"hostPath": d.refused("belay keeps each member's data in its cell's data folder", "remove it, or use persistent"),
			})
		},
	})
	d.either(v, "persistent", "ephemeral")
	d.notBare(v, "persistent")
	return storage
}

func (d *document) addressability(v value) (external *solr.External) {
	d.object(v, "{external: {method: Ingress, domainName: example.com}}", fields{
		"external":   func(v value) { external = d.external(v) },
		"kubeDomain": d.ignored(onlyKubernetes),
	}.with(d.ignored(ownPorts), "podPort", "commonServicePort"))
	return external
}

func (d *document) external(v value) *solr.External {
	e := new(solr.External)
	d.lines["member_prefix"], d.lines["member_routes"], d.lines["expose_members"], d.lines["headless_domain"] = v.line, v.line, v.line, v.line
	d.object(v, "{method: Ingress, domainName: example.com}", fields{
		"method": func(v value) {
			if e.DNS = choice(d, v, map[string]bool{"ingress": false, "externaldns": true}); e.DNS {
				d.warnings = append(d.warnings, Problem{
					File: d.file, Line: v.line, Cause: string(v.path) + ": belay publishes no DNS record",
					Fix: "`belay endpoints` lists the nodes' names and addresses, and Ingress puts them on the routers",
				})
			}
		},
		"domainName":            func(v value) { e.Domain = d.domain(v) },
		"additionalDomainNames": func(v value) { e.AdditionalDomains = items(d, v, d.domain) },
		"useExternalAddress":    func(v value) { e.UseExternalAddress = d.boolean(v) },
		"hideCommon":            func(v value) { e.HideCommon = d.boolean(v) },
		"hideNodes":             func(v value) { e.HideNodes = d.boolean(v) },
		"nodePortOverride":      d.ignored(ownPorts),
		"ingressTLSTermination": func(v value) { d.tlsTermination(v, e) },
	})
	if e.TLSSecret != "" || e.AutoTLS {
		field := func(key string) value { return value{v.entry(key), v.path.Key(key)} }
		if e.DNS {
			d.fail(field("ingressTLSTermination"), "with ExternalDNS no router is there to end TLS", "remove it, or use method: Ingress")
		} else if e.UseExternalAddress {
			d.warn(field("useExternalAddress"), "nodes call each other without TLS, so not by the names that have it")
			e.UseExternalAddress = false
		}
	}
	d.required(v, "method", "write method: Ingress")
	d.required(v, "domainName", "write one such as example.com")
	return e
}

func (d *document) tlsTermination(v value, e *solr.External) {
	d.lines["tls"] = v.line
	d.object(v, "{tlsSecret: certificate}", fields{
		"tlsSecret":           func(v value) { e.TLSSecret = d.secretWith(v, "tls.crt", "tls.key") },
		"useDefaultTLSSecret": func(v value) { e.AutoTLS = d.boolean(v) },
	})
	if e.TLSSecret != "" && e.AutoTLS {
		d.fail(v, "it has both tlsSecret and useDefaultTLSSecret", "remove one")
	}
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
				d.fail(v, "belay would restart the nodes unasked", "remove it; `belay pause` holds restarts back until `belay resume`")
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

func (d *document) solrKubeOptions(v value, c *solr.Cloud, image *podImage) {
	d.object(v, "{podOptions: {...}}", fields{
		"podOptions": func(v value) {
			d.object(v, "{resources: {...}}", d.processFields(&c.Process, "envVars").
				with(d.refused(noIsolation, "remove it; the annotation "+ownAnnotations+"user chooses the user"), "podSecurityContext", "containerSecurityContext").
				with(d.pullSecrets(image), "imagePullSecrets").
				with(d.refused(oneContainer, prepareFix), "initContainers", "sidecarContainers").
				with(d.refused("belay starts and stops the program itself", "remove it"), "lifecycle").
				with(d.refused(oneVolume, "remove it, and put the files on the cells"), "volumes").
				with(d.ignored("belay has its own check"), "livenessProbe", "readinessProbe", "startupProbe").
				with(d.ignored(onlyKubernetes), "priorityClassName", "shareProcessNamespace", "enableServiceLinks",
					"defaultInitContainerResources", "defaultInitContainerSecurityContext"))
		},
		"configMapOptions": func(v value) {
			d.object(v, "{}", fields{
				"providedConfigMap": d.refused("belay uses the installation's solr.xml and log4j2.xml", "remove it, and set their properties in solrOpts"),
			}.with(d.ignored(onlyKubernetes), "annotations", "labels"))
		},
		"ingressOptions": func(v value) {
			d.object(v, "{}", fields{"annotations": d.ingressAnnotations}.with(d.ignored(onlyKubernetes), "labels", "ingressClassName"))
		},
	}.with(d.ignored(onlyKubernetes), "statefulSetOptions", "commonServiceOptions", "headlessServiceOptions", "nodeServiceOptions"))
}

// ingressAnnotations refuses those with which an ingress controller would have kept callers out.
func (d *document) ingressAnnotations(v value) {
	for name, entry := range d.entries(v, "{name: value}") {
		guards := false
		for _, word := range []string{"auth", "whitelist", "allowlist", "denylist", "source-range", "inbound-cidrs", "middlewares", "snippet"} {
			guards = guards || strings.Contains(name, word)
		}
		if guards {
			d.fail(entry, "the routers would let everyone in", "remove it, and use spec.solrSecurity or a proxy in front of them")
		} else {
			d.warn(entry, onlyKubernetes)
		}
	}
}

const oneVolume = "a member has one volume, for all of its data"

// processFields reads what the options for Solr's pods and for ZooKeeper's have in common.
func (d *document) processFields(p *solr.Process, envField string) fields {
	return fields{
		"resources": func(v value) {
			request, limit := d.resources(v)
			p.Memory, p.MemoryLimit = cmp.Or(request, limit), limit
		},
		envField: func(v value) {
			p.Env = map[string]string{}
			d.each(v, func(v value) { d.envVar(v, &pod{checkVariable: solr.CheckVariable, env: p.Env}) })
		},
		"terminationGracePeriodSeconds": func(v value) { p.GraceSeconds, d.lines["stop_timeout"] = new(d.integer(v)), v.line },
	}.with(d.ignored(ownScheduling), "affinity", "nodeSelector", "tolerations", "topologySpreadConstraints").
		with(d.ignored(onlyKubernetes), "annotations", "labels", "serviceAccountName")
}
