package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// This file reads what all Kubernetes documents have in common. A field that only Kubernetes has a use for is
// ignored with one warning, unless that would change security or data. Then it is refused.

// kubeKind is a kind of Kubernetes document. It has one of the two functions.
type kubeKind struct {
	apiVersion string
	// object reads one that apps may refer to.
	object func(*document, value)
	// app reads one that describes an app. It is called once every object has been read.
	app func(*document, value) *model.Manifest
}

var kubeKinds = map[string]kubeKind{
	"ConfigMap":       {apiVersion: "v1", object: (*document).configMap},
	"Secret":          {apiVersion: "v1", object: (*document).secret},
	"RabbitmqCluster": {apiVersion: "rabbitmq.com/v1beta1", app: (*document).rabbitmqCluster},
	"SolrCloud":       {apiVersion: "solr.apache.org/v1beta1", app: (*document).solrCloud},
}

// ownAnnotations begins those that give what Kubernetes has no field for.
const ownAnnotations = "belay.run/"

// entry returns a mapping's value for a key, or nil.
func (n *node) entry(key string) *node {
	if n.shape == mapping {
		if at := slices.IndexFunc(n.children, func(child *node) bool { return child.key == key }); at >= 0 {
			return n.children[at]
		}
	}
	return nil
}

// isKube reports whether a document is meant for Kubernetes.
func isKube(root *node) bool {
	kind := root.entry("kind")
	if kind == nil || kinds[kind.text] != nil {
		return false
	}
	_, known := kubeKinds[kind.text]
	return known || root.entry("apiVersion") != nil
}

// readKube reads an object or a list now, and leaves an app for later.
func (d *document) readKube(root *node) {
	name := value{root.entry("kind"), "kind"}
	kind, known := kubeKinds[name.text]
	switch {
	case name.text == "List":
		d.list(value{node: root})
		return
	case !known:
		names := slices.Sorted(maps.Keys(kubeKinds))
		fix := "remove this document; of Kubernetes' kinds belay reads " + strings.Join(names, ", ") + " and List"
		if slices.Contains(kubeWorkloads, name.text) {
			fix = rewriteWorkload
		} else if nearest(name.text, names) != "" {
			fix = suggest(name.text, names)
		}
		d.fail(name, "unknown kind "+model.Quote(name.text), fix)
		return
	}
	if version := root.entry("apiVersion"); version == nil {
		d.fail(value{root, "apiVersion"}, "it is missing", "write apiVersion: "+kind.apiVersion)
	} else if version.text != kind.apiVersion {
		d.fail(value{version, "apiVersion"}, "belay does not read a "+name.text+" of "+model.Quote(version.text),
			"write "+kind.apiVersion)
	}
	if kind.object != nil {
		kind.object(d, value{node: root})
		return
	}
	position := len(d.apps) + len(d.deferred)
	d.deferred = append(d.deferred, func() {
		app := d.finish(root, kind.app)
		if app == nil {
			return
		}
		d.add(d, app, position)
		if d.companion != nil && d.finish(root, func(*document, value) *model.Manifest { return d.companion }) != nil {
			d.add(d, d.companion, len(d.apps))
		}
	})
}

func (d *document) list(root value) {
	d.kubeObject(root, fields{"metadata": func(value) {}, "items": func(v value) {
		d.each(v, func(item value) {
			if !isKube(item.node) {
				d.fail(item, "it is not a Kubernetes document",
					"give it an apiVersion and a kind, or move it out of the list")
				return
			}
			d.document(d.file, d.folder, item.node)
		})
	}})
}

// kubeObject reads the top of a document, whose apiVersion and kind have been checked.
func (d *document) kubeObject(root value, known fields) {
	known["apiVersion"], known["kind"] = func(value) {}, func(value) {}
	d.object(root, "", known)
}

// metadata is what a kind takes from that field.
type metadata struct {
	name                *string
	labels, annotations fields
	// namespace may be nil, for a kind that ignores it.
	namespace func(value)
}

const noNamespaces = "belay has no namespaces"

func (d *document) metadata(root value, m metadata) func(value) {
	meta := root.entry("metadata")
	if meta == nil || meta.shape == nothing || meta.shape == mapping && meta.entry("name").isEmpty() {
		d.fail(value{root.node, "metadata.name"}, "it is missing", "write metadata: {name: ...}")
	}
	if m.namespace == nil {
		m.namespace = d.ignored(noNamespaces)
	}
	return func(v value) {
		d.object(v, "{name: main}", fields{
			"name":        func(v value) { *m.name, d.lines["name"] = d.text(v), v.line },
			"namespace":   m.namespace,
			"labels":      func(v value) { d.marks(v, m.labels) },
			"annotations": func(v value) { d.marks(v, m.annotations) },
		}.with(d.ignored(onlyKubernetes), "creationTimestamp", "deletionGracePeriodSeconds",
			"deletionTimestamp", "finalizers",
			"generateName", "generation", "managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid"))
	}
}

// marks reads labels or annotations.
func (d *document) marks(v value, known fields) {
	for name, entry := range d.entries(v, "{name: value}") {
		switch read := known[name]; {
		case read != nil:
			read(entry)
		case strings.HasPrefix(name, ownAnnotations) && len(known) == 0:
			d.fail(entry, "belay has no use for it here", "remove it")
		case strings.HasPrefix(name, ownAnnotations):
			d.fail(entry, "unknown name", suggest(name, slices.Sorted(maps.Keys(known))))
		default:
			d.warn(entry, onlyKubernetes)
		}
	}
}

// commaList reads an annotation's items, and notes where they are written as a setting of the app.
func commaList[T any](d *document, v value, setting model.FieldPath, read func(value) T) (out []T) {
	for item := range strings.SplitSeq(d.text(v), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			d.lines[setting.Index(len(out))] = v.line
			out = append(out, read(value{&node{shape: scalar, line: v.line, text: model.Escape(item)}, v.path}))
		}
	}
	return out
}
