package rabbitmq

import (
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/belay-run/belay/internal/core/model"
)

// Condition is one of those that the operator reports, under its names.
type Condition struct {
	Type string
	// Status is True, False or Unknown.
	Status          string
	Reason, Message string
}

// State is what conditions follow from.
type State struct {
	Spec          *model.Spec
	Wanted, Ready int32
	Paused        bool
	// Done says that the app is settled and owes no hook, and Failing that its revision or a hook has failed.
	Done, Failing bool
}

const (
	yes     = "True"
	no      = "False"
	unknown = "Unknown"
)

// Conditions says how a cluster is.
func Conditions(s State) []Condition {
	return []Condition{s.allReplicasReady(), s.clusterAvailable(), s.noWarnings(), s.reconcileSuccess()}
}

func (s State) allReplicasReady() Condition {
	const name = "AllReplicasReady"
	switch {
	case s.Wanted == 0:
		return Condition{name, no, "ScaledToZero", ""}
	case s.Ready < s.Wanted:
		return Condition{name, no, "NotAllPodsReady", fmt.Sprintf("%d of %d members are ready", s.Ready, s.Wanted)}
	default:
		return Condition{name, yes, "AllPodsAreReady", ""}
	}
}

func (s State) clusterAvailable() Condition {
	const name = "ClusterAvailable"
	if s.Ready == 0 {
		return Condition{name, no, "NoEndpointsAvailable", "no member is ready"}
	}
	return Condition{name, yes, "AtLeastOneEndpointAvailable", ""}
}

func (s State) noWarnings() Condition {
	const name = "NoWarnings"
	var c struct {
		Cluster `yaml:",inline"`
		// The server puts this in place of the settings for a token that may not read them.
		Hidden string `yaml:"spec"`
	}
	switch err := yaml.Unmarshal([]byte(s.Spec.GetStateful().GetSource()), &c); {
	case s.Paused:
		return Condition{name, no, "ReconciliationPaused", "no member restarts and no hook runs"}
	case err != nil || c.Hidden != "":
		return Condition{name, unknown, "SettingsHidden", "this token may not read the cluster's settings"}
	case c.MemoryRequest != 0 && c.MemoryLimit != 0 && c.MemoryRequest != c.MemoryLimit:
		return Condition{
			name, no, "MemoryRequestAndLimitDifferent", fmt.Sprintf("a member may use %s, but %s is reserved for it",
				model.FormatSize(c.MemoryLimit), model.FormatSize(c.MemoryRequest)),
		}
	default:
		return Condition{name, yes, "NoWarnings", ""}
	}
}

func (s State) reconcileSuccess() Condition {
	const name = "ReconcileSuccess"
	switch {
	case s.Failing:
		return Condition{name, no, "Error", "the revision or one of its hooks has failed"}
	case !s.Done:
		return Condition{name, unknown, "Reconciling", "a member or a hook is still awaited"}
	default:
		return Condition{name, yes, "Success", ""}
	}
}
