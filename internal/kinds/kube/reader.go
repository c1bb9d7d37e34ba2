package kube

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Reader reads the Kubernetes documents of one apply.
type Reader struct {
	// Secrets has each key of each Secret.
	Secrets []*model.GivenSecret
	// ApplyBytes counts those towards model.MaxApplyBytes. The caller adds its apps.
	ApplyBytes int

	kinds   Kinds
	objects map[objectName]*object
}

// NewReader returns a Reader for the kinds of a registry.
func NewReader(kinds Kinds) *Reader { return &Reader{kinds: kinds, objects: map[objectName]*object{}} }

// workloads are the kinds of Kubernetes that an App or a StatefulApp stands in for.
var workloads = []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod", "Job", "CronJob"}

// FixWorkload says what to do with a document such as a Deployment.
const FixWorkload = "belay neither runs nor imports it: remove this document, " +
	"and write its container as a manifest with a name and an image"

// Read reads a Secret or a ConfigMap at once, and passes each document of a List to nested. For an operator's
// document it returns what compiles it, which is to be called once all documents have been read.
func (r *Reader) Read(root value, nested func(*yamldoc.Node)) (compile func() (app, companion *model.Manifest)) {
	name := root.Field("kind")
	if name.Raw == "List" {
		r.readList(root, nested)
		return nil
	}
	kind := r.kinds.Find(name.Raw)
	if kind.Name == "" {
		name.Fail("unknown kind "+model.Quote(name.Raw), r.fixUnknown(name.Raw))
		return nil
	}
	if version := root.Field("apiVersion"); !root.Has("apiVersion") {
		version.Fail("it is missing", "write apiVersion: "+kind.APIVersion)
	} else if version.Raw != kind.APIVersion {
		version.Fail("belay does not read a "+kind.Name+" of "+model.Quote(version.Raw), "write "+kind.APIVersion)
	}
	d := &Document{Document: root.Doc, reader: r, root: root}
	if kind.readObject != nil {
		kind.readObject(d)
		return nil
	}
	return func() (app, companion *model.Manifest) {
		app, companion = kind.Compile(d)
		app.Instances = d.replicas
		app.Routes = append(d.routes, app.Routes...)
		return app, companion
	}
}

func (r *Reader) fixUnknown(kind string) string {
	switch names := r.kinds.Names(); {
	case slices.Contains(workloads, kind):
		return FixWorkload
	case yamldoc.Nearest(kind, names) != "":
		return yamldoc.Suggest(kind, names)
	default:
		return "remove this document; of Kubernetes' kinds belay reads " + strings.Join(names, ", ") + " and List"
	}
}

func (r *Reader) readList(root value, nested func(*yamldoc.Node)) {
	root.Object("", fields{"items": Each(func(item value) {
		if r.kinds.IsKubernetes(item.Node) {
			nested(item.Node)
		} else {
			item.Fail("it is not a Kubernetes document", "give it an apiVersion and a kind, or move it out of the list")
		}
	})}.With(skip, "apiVersion", "kind", "metadata"))
}
