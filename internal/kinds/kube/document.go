package kube

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/compiled"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Annotation is the prefix of belay's annotations, which set what Kubernetes has no field for.
const Annotation = "belay.run/"

// Document is a Kubernetes document that is being read.
type Document struct {
	*yamldoc.Document
	Name string
	// ReadOperator fills these in.
	Software  compiled.Software
	Placement compiled.Placement

	reader   *Reader
	root     value
	replicas *int32
	routes   []*model.Route
	image    imageFields
}

// Operator says how a kind reads what differs between operators' documents.
type Operator struct {
	Spec, Namespace     func(value)
	Labels, Annotations fields
	// Route reads one item of the annotation belay.run/routes.
	Route func(value) *model.Route
}

// NoNamespaces reads a namespace that is of no use.
var NoNamespaces = Ignored("belay has no namespaces")

// ReadOperator reads a whole document of an operator.
func (d *Document) ReadOperator(o Operator) {
	annotations := fields{
		Annotation + "routes":       Set(&d.routes, CommaList("routes", o.Route)),
		Annotation + "tags":         Set(&d.Placement.Tags, CommaList("tags", value.Text)),
		Annotation + "installation": Set(&d.Software.Installation, d.FolderOnCells),
		Annotation + "user":         func(v value) { d.Placement.User = v.StandsFor("user").Text() },
	}
	maps.Copy(annotations, o.Annotations)
	d.readTop(o.Namespace, o.Labels, annotations, fields{
		"spec":   o.Spec,
		"status": Ignored("`belay status` shows the present one"),
	})
	d.chooseImage()
	if len(d.Failed) == 0 {
		// A bad name would otherwise be reported again for each thing that is named after it.
		d.At("name").Check(model.ValidateAppName(d.Name))
	}
}

// Replicas reads the app's count.
func (d *Document) Replicas(v value) { d.replicas = new(v.StandsFor("instances").Int()) }

// GraceSeconds reads the time that a member has to stop.
func GraceSeconds(v value) *int32 { return new(v.StandsFor("stop_timeout").Int()) }

// FolderOnCells reads an annotation that names software on the cells, which an image would contradict.
func (d *Document) FolderOnCells(v value) string {
	d.image.folders = append(d.image.folders, v)
	folder := v.Text()
	if !path.IsAbs(folder) {
		v.Fail(model.Quote(folder)+" is not a whole path", "name a folder on the cells, such as /opt/NAME")
	}
	return path.Clean(folder)
}

// ignoredMetadata is what Kubernetes itself keeps there.
var ignoredMetadata = []string{
	"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers", "generateName", "generation",
	"managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid",
}

// readTop reads the metadata and the other fields at the top. The apiVersion and the kind have been checked.
func (d *Document) readTop(namespace func(value), labels, annotations, known fields) {
	meta := d.root.Field("metadata")
	if meta.Shape == yamldoc.Nothing || meta.Shape == yamldoc.Mapping && meta.Entry("name").IsEmpty() {
		d.At("metadata.name").Fail("it is missing", "write metadata: {name: ...}")
	}
	known["metadata"] = Object("{name: main}", fields{
		"name":        func(v value) { d.Name = v.StandsFor("name").Text() },
		"namespace":   namespace,
		"labels":      readLabels(labels),
		"annotations": readLabels(annotations),
	}.With(OnlyKubernetes, ignoredMetadata...))
	d.root.Object("", known.With(skip, "apiVersion", "kind"))
}

// readLabels reads labels or annotations.
func readLabels(known fields) func(value) {
	return func(v value) {
		for name, entry := range v.Entries("{name: value}") {
			switch read := known[name]; {
			case read != nil:
				read(entry)
			case !strings.HasPrefix(name, Annotation):
				OnlyKubernetes(entry)
			case len(known) == 0:
				entry.Fail("belay has no use for it here", "remove it")
			default:
				entry.Fail("unknown name", yamldoc.Suggest(name, slices.Sorted(maps.Keys(known))))
			}
		}
	}
}

// CommaList reads the items of an annotation that stands for a list in the app's settings.
func CommaList[T any](setting model.FieldPath, read func(value) T) func(value) []T {
	return func(v value) (out []T) {
		for item := range strings.SplitSeq(v.Text(), ",") {
			item = strings.TrimSpace(item)
			if item != "" {
				out = append(out, read(v.WithText(model.Escape(item)).StandsFor(setting.Index(len(out)))))
			}
		}
		return out
	}
}
