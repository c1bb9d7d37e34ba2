package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/solr"
)

// This file reads the pods' options and the image of a SolrCloud.

func (d *document) solrKubeOptions(v value, c *solr.Cloud, image *podImage) {
	d.object(v, "{podOptions: {...}}", fields{
		"podOptions": func(v value) {
			d.object(v, "{resources: {...}}", d.processFields(&c.Process, "envVars").
				with(d.refused(noIsolation, "remove it; the annotation "+ownAnnotations+"user chooses the user"),
					"podSecurityContext", "containerSecurityContext").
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
				"providedConfigMap": d.refused("belay uses the installation's solr.xml and log4j2.xml",
					"remove it, and set their properties in solrOpts"),
			}.with(d.ignored(onlyKubernetes), "annotations", "labels"))
		},
		"ingressOptions": func(v value) {
			d.object(v, "{}", fields{
				"annotations": d.ingressAnnotations,
			}.with(d.ignored(onlyKubernetes), "labels", "ingressClassName"))
		},
	}.with(d.ignored(onlyKubernetes), "statefulSetOptions", "commonServiceOptions", "headlessServiceOptions",
		"nodeServiceOptions"))
}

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
		"terminationGracePeriodSeconds": func(v value) {
			p.GraceSeconds, d.lines["stop_timeout"] = new(d.integer(v)), v.line
		},
	}.with(d.ignored(ownScheduling), "affinity", "nodeSelector", "tolerations", "topologySpreadConstraints").
		with(d.ignored(onlyKubernetes), "annotations", "labels", "serviceAccountName")
}

// The repository is the operator's default. Its default tag is of a Solr that is too old.
const (
	solrRepository = "library/solr"
	solrTag        = "10.0.0"
)

var majorOfTag = regexp.MustCompile(`^\d+`)

func (d *document) solrImage(v value, image *podImage) {
	if v.isEmpty() {
		return
	}
	var repository, tag string
	tagAt := v
	d.object(v, `{tag: "`+solrTag+`"}`, fields{
		"repository":      func(v value) { repository = d.text(v) },
		"tag":             func(v value) { tag, tagAt = d.text(v), v },
		"pullPolicy":      func(v value) { image.policy = &v },
		"imagePullSecret": func(v value) { image.secret = &v },
	})
	repository = cmp.Or(repository, solrRepository)
	if tag == "" {
		tag = solrTag
		d.warnings = append(d.warnings, Problem{
			File:  d.file,
			Line:  v.line,
			Cause: string(v.path) + " has no tag, so it is " + solrTag,
			Fix:   "the operator's default is a Solr that belay cannot run",
		})
	}
	// Another repository's tags need not be Solr's versions.
	major, err := strconv.Atoi(majorOfTag.FindString(tag))
	official := repository == solrRepository || repository == "solr"
	if official && err == nil && major < solr.OldestVersion {
		d.fail(tagAt, fmt.Sprintf("%s is older than Solr %d, which belay needs", model.Quote(tag), solr.OldestVersion),
			"write "+solrTag+" or newer, or remove solrImage to run what the cells have installed")
	}
	image.name = d.validImage(v, repository+":"+tag)
}
