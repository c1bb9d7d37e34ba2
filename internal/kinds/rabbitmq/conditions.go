package rabbitmq

import (
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
)

const (
	yes     = "True"
	no      = "False"
	unknown = "Unknown"
)

// conditions says how a cluster is, under the operator's names.
func conditions(s kube.Status) []kube.Condition {
	condition := func(name string, evaluate func(kube.Status) (status, reason, message string)) kube.Condition {
		c := kube.Condition{Type: name}
		c.Status, c.Reason, c.Message = evaluate(s)
		return c
	}
	return []kube.Condition{
		condition("AllReplicasReady", allReplicasReady),
		condition("ClusterAvailable", clusterAvailable),
		condition("NoWarnings", noWarnings),
		condition("ReconcileSuccess", reconcileSuccess),
	}
}

func allReplicasReady(s kube.Status) (status, reason, message string) {
	switch {
	case s.Wanted == 0:
		return no, "ScaledToZero", ""
	case s.Ready < s.Wanted:
		return no, "NotAllPodsReady", fmt.Sprintf("%d of %d members are ready", s.Ready, s.Wanted)
	default:
		return yes, "AllPodsAreReady", ""
	}
}

func clusterAvailable(s kube.Status) (status, reason, message string) {
	if s.Ready == 0 {
		return no, "NoEndpointsAvailable", "no member is ready"
	}
	return yes, "AtLeastOneEndpointAvailable", ""
}

func noWarnings(s kube.Status) (status, reason, message string) {
	var source struct {
		Cluster cluster `yaml:",inline"`
		// The server puts this in place of the settings for a token that may not read them.
		Hidden string `yaml:"spec"`
	}
	err := yaml.Unmarshal([]byte(s.Spec.GetStateful().GetSource()), &source)
	switch request, limit := source.Cluster.MemoryRequest, source.Cluster.MemoryLimit; {
	case s.Paused:
		return no, "ReconciliationPaused", "no member restarts and no hook runs"
	case err != nil || source.Hidden != "":
		return unknown, "SettingsHidden", "this token may not read the cluster's settings"
	case request != 0 && limit != 0 && request != limit:
		return no, "MemoryRequestAndLimitDifferent", fmt.Sprintf("a member may use %s, but %s is reserved for it",
			model.FormatSize(limit), model.FormatSize(request))
	default:
		return yes, "NoWarnings", ""
	}
}

func reconcileSuccess(s kube.Status) (status, reason, message string) {
	switch {
	case s.Failing:
		return no, "Error", "the revision or one of its hooks has failed"
	case !s.Done:
		return unknown, "Reconciling", "a member or a hook is still awaited"
	default:
		return yes, "Success", ""
	}
}
