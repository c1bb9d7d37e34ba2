package manifest

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// kinds reads the fields of each kind of document, other than version and kind, into an app.
var kinds = map[string]func(*document, value) *model.Manifest{
	"App":         (*document).app,
	"StatefulApp": (*document).statefulApp,
}

// document reads one document's tree.
type document struct {
	*loader
	file   string
	folder string // absolute; where relative paths start
	// lines says where each setting that was read is written.
	lines map[model.FieldPath]int
	// failed lists the settings that already have a problem.
	failed []model.FieldPath
	// companion is a second app that the document describes, or nil.
	companion *model.Manifest
}

// value is a node, and the setting that it is being read as.
type value struct {
	*node
	path model.FieldPath
}

// read returns a valid app, or nil once it has reported why there is none.
func (d *document) read(root *node) *model.Manifest {
	if root.shape != mapping {
		d.fail(value{node: root}, "the document is "+root.shape.String()+", not an app",
			`start with "name: ...", and put a line of --- between two apps`)
		return nil
	}
	if format := foreignFormat(d.file, root); format != "" {
		d.fail(value{node: root}, "this is "+format+", not a manifest", "`belay import` turns it into manifests")
		return nil
	}
	readKind := d.header(root)
	if len(d.failed) > 0 {
		return nil
	}
	return d.finish(root, readKind)
}

// foreignFormat names the format of a document that is for belay import, or is empty.
func foreignFormat(file string, root *node) string {
	has := func(key string) bool {
		return slices.ContainsFunc(root.children, func(n *node) bool { return n.key == key })
	}
	switch {
	case has("command") || has("image"):
		return ""
	case has("services"):
		return "a Compose file"
	case strings.Contains(filepath.Base(file), "Procfile") && !has("name"):
		return "a Procfile"
	default:
		return ""
	}
}

// finish is read for a document whose kind is known.
func (d *document) finish(root *node, readKind func(*document, value) *model.Manifest) *model.Manifest {
	problems := len(d.problems)
	app := readKind(d, value{node: root})
	if d.stopped {
		return nil
	}
	d.validate(app)
	if found := d.problems[problems:]; len(found) > 0 {
		slices.SortStableFunc(found, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
		return nil
	}
	return app
}

// header takes version and kind out of root, and returns what reads the rest.
func (d *document) header(root *node) func(*document, value) *model.Manifest {
	kind := "App"
	root.children = slices.DeleteFunc(root.children, func(n *node) bool {
		v := value{n, model.FieldPath("").Key(n.key)}
		switch {
		case n.key != "version" && n.key != "kind":
			return false
		case n.shape == nothing:
		case n.key == "version":
			if version := d.text(v); version != "1" && version != "1.0" {
				d.fail(v, "this version of belay does not have manifests of version "+model.Quote(version),
					"write 1, which is the format's version and not the app's, or upgrade belay")
			}
		default:
			kind = d.text(v)
			if kinds[kind] == nil {
				d.fail(v, "unknown kind "+model.Quote(kind),
					suggest(kind, slices.Concat(slices.Sorted(maps.Keys(kinds)), slices.Sorted(maps.Keys(kubeKinds)))))
			}
		}
		return true
	})
	return kinds[kind]
}

// restsOn has, for a setting that is valid only beside another, that other.
var restsOn = map[model.FieldPath]string{
	"port":        "image",
	"entrypoint":  "image",
	"pull_secret": "image",
	"extra_ports": "image",
	"tls":         "routes",
}

// validate reports what model finds, less what merely follows from a setting that could not be read.
func (d *document) validate(app *model.Manifest) {
	invalid, ok := errors.AsType[*model.ManifestError](model.ValidateManifest(app))
	if !ok {
		return
	}
	for _, field := range invalid.Fields {
		_, written := d.lines[field.Path]
		follows := slices.ContainsFunc(d.failed, func(failed model.FieldPath) bool {
			base, rests := restsOn[field.Path]
			return !written || strings.HasPrefix(string(failed), string(field.Path)) ||
				rests && strings.HasPrefix(string(failed), base)
		})
		if !follows {
			d.report(d.place(field.Path), describe(field.Path, field.Cause), field.Fix)
		}
	}
}

// place returns where a setting is written, or else where its document starts.
func (d *document) place(path model.FieldPath) place {
	return place{d.file, cmp.Or(d.lines[path], d.lines[""])}
}

// fail reports a problem with v, unless it has one already.
func (d *document) fail(v value, cause, fix string) {
	if !d.stopped && !slices.Contains(d.failed, v.path) {
		d.failed = append(d.failed, v.path)
		d.report(place{d.file, v.line}, describe(v.path, cause), fix)
	}
}

// check reports an error from one of model's parsers against v.
func (d *document) check(v value, err error) {
	if field, ok := errors.AsType[*model.FieldError](err); ok {
		d.fail(v, field.Cause, field.Fix)
	}
}

func describe(path model.FieldPath, cause string) string {
	if path == "" {
		return cause
	}
	return string(path) + ": " + cause
}
