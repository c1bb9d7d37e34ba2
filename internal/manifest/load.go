// Package manifest reads the files in which users describe apps, and writes an app back as such a file.
//
// It owns the names of fields, which are one table in fields.go. YAML's syntax is package yamldoc's, Kubernetes
// documents are package kinds', and every rule about values is package model's. What Load returns is valid, and its
// errors give the file, the line, the cause and the likely fix. Time and memory are bounded whatever the input.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds"
	"github.com/belay-run/belay/internal/kinds/compiled"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Limits on what is read. Those on values are in package model.
const (
	maxFileBytes = 2 << 20
	maxDocuments = 1000 // in one Load, empty ones aside
)

const stdinName = "stdin"

// Bundle is what some files hold.
type Bundle struct {
	Apps    []*model.Manifest
	Secrets []*model.GivenSecret
	// SecretFiles has the paths of the files that gave them.
	SecretFiles []string
	// Folders has an entry for each app with a source.
	Folders []Folder
	// Warnings names each thing that is ignored, in a line that is safe to print.
	Warnings []string
}

// Load reads the apps in paths, in order, and returns all of them or a *yamldoc.Error. The path "-" is stdin,
// and a folder stands for its *.yaml, *.yml and *.json files in name order. Vars holds the value of each
// ${var.K} under K. Routes and tags come sorted, and defaults are not filled in.
func Load(paths []string, stdin io.Reader, vars map[string]string) (Bundle, error) {
	l := &loader{
		Reader: yamldoc.Reader{Vars: vars},
		kube:   kube.NewReader(kinds.All),
		names:  map[string]position{},
		routes: map[string]position{},
	}
	for _, path := range paths {
		documents := l.documents
		problems := len(l.Problems)
		name := path
		if path == "-" {
			name = stdinName
			l.read(name, ".", stdin)
		} else {
			l.loadPath(path)
		}
		if l.documents == documents && len(l.Problems) == problems {
			l.Report(position{File: name}, "it describes no app", "write at least a name and a command")
		}
	}
	for _, read := range l.deferred {
		read()
	}
	if len(l.Problems) > 0 {
		return Bundle{}, &yamldoc.Error{Problems: l.Problems}
	}
	l.kube.WarnOfUnused()
	l.WarnOfUnusedVars()
	slices.SortStableFunc(l.Warnings, func(a, b yamldoc.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	l.bundle.Secrets = l.kube.Secrets
	for _, warning := range l.Warnings {
		l.bundle.Warnings = append(l.bundle.Warnings, warning.String())
	}
	return l.bundle, nil
}

// loader is the state of one Load.
type loader struct {
	yamldoc.Reader
	kube   *kube.Reader
	bundle Bundle

	documents int
	// These say where each app's name and each route is written.
	names, routes map[string]position
	// deferred reads the apps that may refer to objects in later documents.
	deferred []func()
}

type position = yamldoc.Position

func (l *loader) loadPath(path string) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		l.unreadable(path, err)
	case info.IsDir():
		l.loadFolder(path)
	case info.Mode().IsRegular():
		l.loadFile(path, filepath.Dir(path))
	default:
		// A pipe, as from a shell's <(...), lies in no folder that means anything to its user.
		l.loadFile(path, ".")
	}
}

func (l *loader) loadFolder(folder string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		l.unreadable(folder, err)
		return
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		// Editors and archivers leave hidden files that end in .yaml too.
		return entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !hasManifestName(entry.Name())
	})
	if len(entries) == 0 {
		l.Report(position{File: folder}, "the folder has no *.yaml, *.yml or *.json file",
			"name a file, or the folder that holds them")
	}
	for _, entry := range entries {
		l.loadFile(filepath.Join(folder, entry.Name()), folder)
	}
}

func hasManifestName(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (l *loader) loadFile(path, folder string) {
	file, err := os.Open(path)
	if err != nil {
		l.unreadable(path, err)
		return
	}
	defer file.Close()
	secrets := len(l.kube.Secrets)
	l.read(path, folder, file)
	if len(l.kube.Secrets) > secrets {
		l.bundle.SecretFiles = append(l.bundle.SecretFiles, path)
	}
}

func (l *loader) unreadable(file string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.Report(position{File: file}, err.Error(), "check the path and its permissions")
}

// read loads one file, whose relative paths start at folder.
func (l *loader) read(file, folder string, from io.Reader) {
	if l.Stopped || from == nil {
		return
	}
	data, err := io.ReadAll(io.LimitReader(from, maxFileBytes+1))
	if err == nil {
		folder, err = filepath.Abs(folder)
	}
	if err != nil {
		l.unreadable(file, err)
		return
	}
	if len(data) > maxFileBytes {
		l.Report(position{File: file}, "the file is over the limit of "+model.FormatSize(maxFileBytes),
			"check that it is a manifest, or split it")
		return
	}
	text, problem := yamldoc.Decode(data)
	if problem == nil {
		problem = OtherFormat(file, text)
	}
	if problem != nil {
		l.Add(file, problem)
		return
	}
	for root := range l.Parse(file, text) {
		l.document(file, folder, root)
		if l.Stopped {
			return
		}
	}
}

func (l *loader) document(file, folder string, node *yamldoc.Node) {
	root := l.Open(file, folder, node)
	l.documents++
	if l.documents > maxDocuments {
		l.Stop(root.Position(), fmt.Sprintf("there are more than %d documents", maxDocuments),
			"apply them in smaller groups")
		return
	}
	if kinds.All.IsKubernetes(node) {
		l.kubeDocument(root)
	} else if app := l.readApp(root); app != nil {
		l.add(root.Doc, app, len(l.bundle.Apps))
	}
}

// kubeDocument reads an object or a list at once. It keeps an app's place, and leaves the app for later.
func (l *loader) kubeDocument(root value) {
	doc := root.Doc
	compile := l.kube.Read(root, func(item *yamldoc.Node) { l.document(doc.File, doc.Folder, item) })
	if compile == nil {
		return
	}
	index := len(l.bundle.Apps) + len(l.deferred)
	l.deferred = append(l.deferred, func() {
		problems := len(l.Problems)
		app, companion := compile()
		if !validate(doc, app, problems) {
			return
		}
		l.add(doc, app, index)
		if companion != nil && validate(doc, companion, len(l.Problems)) {
			l.add(doc, companion, len(l.bundle.Apps))
		}
	})
}

// add applies the rules that span apps to one that is valid by itself, and puts it at an index among them.
func (l *loader) add(doc *yamldoc.Document, app *model.Manifest, index int) {
	named := doc.At("name").Position()
	if first, taken := l.names[app.Name]; taken {
		l.Report(named, fmt.Sprintf("the app %q is also described at %s", app.Name, first),
			"rename or remove one")
		return
	}
	l.names[app.Name] = named
	for i, route := range app.Routes {
		at := doc.At(model.FieldPath("routes").Index(i)).Position()
		if first, taken := l.routes[route.Text()]; taken {
			l.Report(at, fmt.Sprintf("the route %s is also claimed at %s", model.Quote(route.Text()), first),
				"give it to one app")
			continue
		}
		l.routes[route.Text()] = at
	}
	l.kube.ApplyBytes += proto.Size(app)
	if l.kube.ApplyBytes > model.MaxApplyBytes {
		l.Stop(doc.At("").Position(),
			"with this one the apps are over the limit of "+model.FormatSize(model.MaxApplyBytes),
			"apply them in smaller groups")
	}
	slices.SortFunc(app.Routes, model.CompareRoutes)
	app.Spec.Tags = compiled.Set(app.Spec.Tags)
	l.bundle.Apps = slices.Insert(l.bundle.Apps, min(index, len(l.bundle.Apps)), app)
}
