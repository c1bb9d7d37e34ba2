package kube

import (
	"maps"

	"github.com/belay-run/belay/internal/manifest/schema"
)

// The descriptions of fields that belay does not use.
const (
	IgnoredField = "belay ignores it, with a warning."
	RefusedField = "belay refuses it, unless it is empty."
)

// Schemas describes each kind, and List, for editors.
func (kinds Kinds) Schemas() schema.Properties {
	items := schema.Typed("array").About("Kubernetes documents.")
	items.Items = &schema.Schema{Ref: "#"}
	list := schema.Properties{"kind": {}, "items": items}.With("belay does not read it.", "apiVersion", "metadata")
	all := schema.Properties{"List": schema.Object(list).About("Several Kubernetes documents in one.")}
	for _, kind := range kinds {
		all[kind.Name] = kind.schema()
	}
	return all
}

// operatorAnnotations are those that ReadOperator reads.
var operatorAnnotations = schema.Properties{
	Annotation + "routes": schema.Text.About("The routes to its main port, with commas between."),
	Annotation + "tags": schema.Text.About(
		"It runs only on cells with all of these tags, with commas between."),
	Annotation + "user":         schema.Text.About("The user to run as, with an optional :group."),
	Annotation + "installation": schema.Text.About("The folder in which the cells have it installed."),
}

func (k Kind) schema() *schema.Schema {
	labels := schema.Typed("object").About("belay ignores all but those that are listed, with a warning.")
	labels.Properties = k.Labels
	annotations := schema.Typed("object").About("Those under " + Annotation + " give what Kubernetes has no field for.")
	known := maps.Clone(k.Fields)
	if k.Compile != nil {
		known.With(IgnoredField, "status")
		annotations.Properties = maps.Clone(operatorAnnotations)
		maps.Copy(annotations.Properties, k.Annotations)
	}
	known["kind"] = schema.Any("")
	known["apiVersion"] = schema.Enum(k.APIVersion).About("The one version of this kind that belay reads.")
	known["metadata"] = schema.Object(schema.Properties{
		"name":        schema.Text.About("Its name."),
		"namespace":   schema.Any("belay has no namespaces. Only the public host names of some kinds use it."),
		"labels":      labels,
		"annotations": annotations,
	}.With(IgnoredField, ignoredMetadata...)).Requiring("name").About("Its name, and belay's annotations.")
	return schema.Object(known).Requiring("apiVersion", "metadata").About(k.Description)
}
