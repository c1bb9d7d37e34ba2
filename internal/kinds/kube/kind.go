// Package kube reads what all Kubernetes documents have in common: their metadata, Secrets and ConfigMaps, pods,
// images and quantities. It knows no operator's kind, and does no I/O.
//
// A field that only Kubernetes has a use for is ignored with one warning, unless that would change security or data.
// Then it is refused.
package kube

import (
	"slices"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/schema"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Kind is all that belay knows of one kind of Kubernetes document.
type Kind struct {
	Name, APIVersion, Description string
	// These describe, for editors, the fields beside metadata, and the labels and annotations that it reads. They go
	// down to the fields that people write most.
	Fields, Labels, Annotations schema.Properties

	// Compile reads an operator's document, once every Secret and ConfigMap has been read. It returns the app, and a
	// second one that serves it or nil.
	Compile func(*Document) (app, companion *model.Manifest)
	// Conditions, if set, gives the app's status in the operator's terms.
	Conditions func(Status) []Condition
	// Command is the hidden subcommand of belay that the members run. Stored specs have it, so it may not change.
	Command string
	// Main runs the command line that follows Command, and returns the exit code.
	Main func(args []string) int

	// readObject is set in place of Compile for a kind that apps refer to.
	readObject func(*Document)
}

// WithMain completes a kind. Its own package cannot name Main, since that package is pure.
func (k Kind) WithMain(main func(args []string) int) Kind {
	k.Main = main
	return k
}

// Status is what an app's conditions follow from.
type Status struct {
	Spec          *model.Spec
	Wanted, Ready int32
	Paused        bool
	// Done says that the app is settled with no hook pending, and Failing that its revision or a hook has failed.
	Done, Failing bool
}

// Condition is a status condition, with the names that the Kubernetes operator uses.
type Condition struct {
	Type string
	// Status is True, False or Unknown.
	Status          string
	Reason, Message string
}

// Kinds is a registry.
type Kinds []Kind

// Find returns the zero Kind if there is none of that name.
func (kinds Kinds) Find(name string) Kind {
	for _, kind := range kinds {
		if kind.Name == name {
			return kind
		}
	}
	return Kind{}
}

// Names lists the kinds in order.
func (kinds Kinds) Names() (names []string) {
	for _, kind := range kinds {
		names = append(names, kind.Name)
	}
	slices.Sort(names)
	return names
}

// IsKubernetes reports whether a document is meant for Kubernetes, whether or not belay reads its kind.
func (kinds Kinds) IsKubernetes(root *yamldoc.Node) bool {
	kind := root.Entry("kind")
	if kind == nil || kind.Raw == model.KindApp || kind.Raw == model.KindStatefulApp {
		return false
	}
	return kinds.Find(kind.Raw).Name != "" || root.Has("apiVersion")
}
