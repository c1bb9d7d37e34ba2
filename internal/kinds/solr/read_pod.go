package solr

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
)

// This file reads the pods' options and the image of a SolrCloud.

func (r reader) kubeOptions() func(value) {
	podOptions := r.processFields(&r.c.Process, "envVars").
		With(kube.NoIsolation, "podSecurityContext", "containerSecurityContext").
		With(r.PullSecrets, "imagePullSecrets").
		With(kube.NoSidecars, "initContainers", "sidecarContainers").
		With(kube.OwnLifecycle, "lifecycle").
		With(kube.Refused(kube.OneVolume, "remove it, and put the files on the cells"), "volumes").
		With(kube.OwnProbes, "livenessProbe", "readinessProbe", "startupProbe").
		With(kube.OnlyKubernetes, "priorityClassName", "shareProcessNamespace", "enableServiceLinks",
			"defaultInitContainerResources", "defaultInitContainerSecurityContext")
	return kube.Object("{podOptions: {...}}", fields{
		"podOptions": kube.Object("{resources: {...}}", podOptions),
		"configMapOptions": kube.Object("{}", fields{
			"providedConfigMap": kube.Refused("belay uses the installation's solr.xml and log4j2.xml",
				"remove it, and set their properties in solrOpts"),
		}.With(kube.OnlyKubernetes, "annotations", "labels")),
		"ingressOptions": kube.Object("{}", fields{
			"annotations": readIngressAnnotations,
		}.With(kube.OnlyKubernetes, "labels", "ingressClassName")),
	}.With(kube.OnlyKubernetes,
		"statefulSetOptions", "commonServiceOptions", "headlessServiceOptions", "nodeServiceOptions"))
}

// processFields reads what the options for Solr's pods and for ZooKeeper's have in common.
func (r reader) processFields(p *Process, envField string) fields {
	p.Env = map[string]string{}
	return fields{
		"resources": func(v value) {
			request, limit := kube.Resources(v)
			p.Memory = cmp.Or(request, limit)
			p.MemoryLimit = limit
		},
		envField:                        r.Env(p.Env, checkVariable),
		"terminationGracePeriodSeconds": kube.Set(&p.GraceSeconds, kube.GraceSeconds),
	}.
		With(kube.OwnScheduling, "affinity", "nodeSelector", "tolerations", "topologySpreadConstraints").
		With(kube.OnlyKubernetes, "annotations", "labels", "serviceAccountName")
}

// The repository is the operator's default. Its default tag is of a Solr that is too old.
const (
	defaultRepository = "library/solr"
	defaultTag        = "10.0.0"
)

var majorOfTag = regexp.MustCompile(`^\d+`)

func (r reader) readImage(v value) {
	if v.IsEmpty() {
		return
	}
	var repository, tag string
	v.Object(`{tag: "`+defaultTag+`"}`, fields{
		"repository":      kube.Text(&repository),
		"tag":             kube.Text(&tag),
		"pullPolicy":      r.PullPolicy,
		"imagePullSecret": r.PullSecret,
	})
	repository = cmp.Or(repository, defaultRepository)
	if tag == "" {
		tag = defaultTag
		r.Warn(v.Position(), string(v.Path)+" has no tag, so it is "+defaultTag,
			"the operator's default is a Solr that belay cannot run")
	}
	// Another repository's tags need not be Solr's versions.
	major, err := strconv.Atoi(majorOfTag.FindString(tag))
	official := repository == defaultRepository || repository == "solr"
	if official && err == nil && major < OldestVersion {
		v.Field("tag").Fail(fmt.Sprintf("%s is older than Solr %d, which belay needs", model.Quote(tag), OldestVersion),
			"write "+defaultTag+" or newer, or remove solrImage to run what the cells have installed")
	}
	r.Image(v.WithText(model.Escape(repository + ":" + tag)))
}
