package manifest

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// This file reads a document of the kind App or StatefulApp, and has what takes more than one field to work out.

var (
	ownKinds = []string{model.KindApp, model.KindStatefulApp}
	appType  = object("app", "name: web", appFields)
)

// readApp returns a valid app, or nil once it has reported why there is none.
func (l *loader) readApp(root value) *model.Manifest {
	if root.Shape != yamldoc.Mapping {
		root.Fail("the document is "+root.Shape.String()+", not an app",
			`start with "name: ...", and put a line of --- between two apps`)
		return nil
	}
	if format := importableFormat(root); format != "" {
		root.Fail("this is "+format+", not a manifest", "`belay import` turns it into manifests")
		return nil
	}
	kind := takeHeader(root)
	if len(root.Doc.Failed) > 0 {
		return nil
	}
	problems := len(l.Problems)
	app := emptyApp(kind)
	appType.readObject(root, kind, app.ProtoReflect())
	splitPortNumbers(app.Spec)
	checkOnChange(root.Doc, app.Spec)
	if app.Spec.Source != nil {
		l.bundle.Folders = append(l.bundle.Folders, sourceFolder(root.Field("source"), app))
	}
	if _, written := root.Doc.Lines["dir"]; !written && needsDir(app.Spec) {
		app.Spec.Dir = root.Doc.Folder
	}
	if !validate(root.Doc, app, problems) {
		return nil
	}
	return app
}

func emptyApp(kind string) *model.Manifest {
	spec := new(model.Spec)
	if kind == model.KindStatefulApp {
		spec.Stateful = new(model.Stateful)
	}
	return &model.Manifest{Spec: spec}
}

// importableFormat names the format of a document that is for belay import, or is empty.
func importableFormat(root value) string {
	switch {
	case root.Has("command", "image"):
		return ""
	case root.Has("services"):
		return "a Compose file"
	case strings.Contains(filepath.Base(root.Doc.File), "Procfile") && !root.Has("name"):
		return "a Procfile"
	default:
		return ""
	}
}

func isHeader(n *yamldoc.Node) bool { return n.Key == "version" || n.Key == "kind" }

// takeHeader takes version and kind out of root, and returns the kind.
func takeHeader(root value) string {
	if v := root.Field("version"); v.Shape != yamldoc.Nothing {
		if version := v.Text(); version != "1" && version != "1.0" {
			v.Fail("this version of belay does not have manifests of version "+model.Quote(version),
				"write 1, which is the format's version and not the app's, or upgrade belay")
		}
	}
	kind := model.KindApp
	if v := root.Field("kind"); v.Shape != yamldoc.Nothing {
		kind = v.Text()
		if !slices.Contains(ownKinds, kind) {
			v.Fail("unknown kind "+model.Quote(kind), yamldoc.Suggest(kind, slices.Concat(ownKinds, kinds.All.Names())))
		}
	}
	root.Children = slices.DeleteFunc(root.Children, isHeader)
	return kind
}

// splitPortNumbers moves the number of an extra port such as admin:9001 to the image's settings.
func splitPortNumbers(s *model.Spec) {
	numbers := map[string]int32{}
	for i, port := range s.ExtraPorts {
		if name, number, fixed := strings.Cut(port, ":"); fixed {
			parsed, _ := strconv.ParseUint(number, 10, 16) // readExtraPort has refused a bad one.
			numbers[name] = int32(parsed)
			s.ExtraPorts[i] = name
		}
	}
	if len(numbers) > 0 {
		s.Image = cmp.Or(s.Image, new(model.Image))
		s.Image.Ports = numbers
	}
}

// needsDir reports whether one of an app's commands is relative, and it has no folder but the manifest's.
func needsDir(s *model.Spec) bool {
	return s.Image == nil && s.Source == nil && slices.ContainsFunc(s.Commands(), isRelative)
}

// isRelative reports whether c names its program by a path that an empty scratch folder could not hold.
func isRelative(c *model.Command) bool {
	program := strings.TrimLeft(c.GetShell(), " \t\n\"'")
	if len(c.GetArgs()) > 0 {
		program = c.GetArgs()[0]
	}
	return strings.HasPrefix(program, "./") || strings.HasPrefix(program, "../")
}

// checkOnChange reports an on_change that looks like a misspelt hook. Validation would refuse it too, but could not
// suggest the name.
func checkOnChange(doc *yamldoc.Document, s *model.Spec) {
	hooks := s.Stateful.GetHooks()
	if len(s.Files) > model.MaxFiles || len(hooks) > model.MaxHooks {
		return
	}
	known := append(slices.Sorted(maps.Keys(hooks)), model.OnChangeRestart)
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		hook := s.Files[name].OnChange
		if best := yamldoc.Nearest(hook, known); best != "" && !slices.Contains(known, hook) {
			doc.At(model.FieldPath("files").Key(name).Key("on_change")).
				Fail("there is no hook "+model.Quote(hook), "did you mean "+model.Quote(best)+"?")
		}
	}
}

// dependsOn has, for a setting that is valid only beside another, that other.
var dependsOn = map[model.FieldPath]string{
	"port":        "image",
	"entrypoint":  "image",
	"pull_secret": "image",
	"extra_ports": "image",
	"tls":         "routes",
}

// validate reports what model finds wrong with an app, less what merely follows from a setting that could not be read.
// It returns whether there is no problem beyond the earlier ones, and otherwise sorts the new ones by line.
func validate(doc *yamldoc.Document, app *model.Manifest, earlier int) bool {
	if doc.Stopped {
		return false
	}
	if invalid, ok := errors.AsType[*model.ManifestError](model.ValidateManifest(app)); ok {
		for _, field := range invalid.Fields {
			_, written := doc.Lines[field.Path]
			base, depends := dependsOn[field.Path]
			follows := slices.ContainsFunc(doc.Failed, func(failed model.FieldPath) bool {
				return !written || strings.HasPrefix(string(failed), string(field.Path)) ||
					depends && strings.HasPrefix(string(failed), base)
			})
			if !follows {
				doc.At(field.Path).Report(field.Cause, field.Fix)
			}
		}
	}
	found := doc.Problems[earlier:]
	slices.SortStableFunc(found, func(a, b yamldoc.Problem) int { return cmp.Compare(a.Line, b.Line) })
	return len(found) == 0
}
