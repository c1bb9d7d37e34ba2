// Package manifest reads the files in which users describe apps, and writes an app back as such a file.
//
// It owns the syntax: encodings, YAML, variables and the names of fields. Every rule about values is
// package model's. What Load returns is valid, and its errors give the file, the line, the cause and the
// likely fix, with nothing in them that a terminal would act on. Time and memory are bounded whatever the
// input.
//
// It imports only model, runner/registry and the compilers under apps, of belay's packages.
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
)

// Limits on what is read. Those on values are in package model.
const (
	maxFileBytes = 2 << 20
	maxDocuments = 1000 // in one Load, empty ones aside
	maxDepth     = 32
	// An alias or a variable counts towards these each time it is used, over one Load.
	maxValues    = 250_000
	maxTextBytes = 16 << 20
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

// Load reads the apps in paths, in order, and returns all of them or an *Error. The path "-" is stdin, and
// a folder stands for its *.yaml, *.yml and *.json files in name order. Vars holds the value of each
// ${var.K} under K. Routes and tags come sorted, and defaults are not filled in.
func Load(paths []string, stdin io.Reader, vars map[string]string) (Bundle, error) {
	l := &loader{
		vars:     vars,
		usedVars: map[string]bool{},
		names:    map[string]place{},
		routes:   map[string]place{},
		objects:  map[objectName]*object{},
	}
	for _, path := range paths {
		documents, problems := l.documents, len(l.problems)
		name := path
		if path == "-" {
			name = stdinName
			l.read(name, ".", stdin)
		} else {
			l.loadPath(path)
		}
		if l.documents == documents && len(l.problems) == problems {
			l.report(place{file: name}, "it describes no app", "write at least a name and a command")
		}
	}
	for _, read := range l.deferred {
		read()
	}
	if len(l.problems) > 0 {
		return Bundle{}, &Error{Problems: l.problems}
	}
	l.warnOfUnused()
	l.warnOfUnusedVars()
	slices.SortStableFunc(l.warnings, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	bundle := Bundle{Apps: l.apps, Secrets: l.secrets, SecretFiles: l.secretFiles, Folders: l.folders}
	for _, warning := range l.warnings {
		bundle.Warnings = append(bundle.Warnings, warning.String())
	}
	return bundle, nil
}

// loader is the state of one Load.
type loader struct {
	vars     map[string]string
	usedVars map[string]bool

	apps          []*model.Manifest
	names, routes map[string]place
	secrets       []*model.GivenSecret
	secretFiles   []string
	folders       []Folder
	objects       map[objectName]*object
	// deferred reads the apps that may refer to objects in later documents.
	deferred []func()

	documents, values, textBytes, appBytes int

	problems, warnings []Problem
	// stopped is set once reading on would be of no use: a limit is passed, or problems is full.
	stopped bool
}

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
		l.report(place{file: folder}, "the folder has no *.yaml, *.yml or *.json file",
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
	secrets := len(l.secrets)
	l.read(path, folder, file)
	if len(l.secrets) > secrets {
		l.secretFiles = append(l.secretFiles, path)
	}
}

func (l *loader) unreadable(file string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.report(place{file: file}, err.Error(), "check the path and its permissions")
}

// read loads one file, whose relative paths start at folder.
func (l *loader) read(file, folder string, from io.Reader) {
	if l.stopped || from == nil {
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
		l.report(place{file: file}, "the file is over the limit of "+model.FormatSize(maxFileBytes),
			"check that it is a manifest, or split it")
		return
	}
	text, problem := Decode(data)
	if problem != nil {
		l.report(place{file, problem.Line}, problem.Cause, problem.Fix)
		return
	}
	if problem := OtherFormat(file, text); problem != nil {
		l.report(place{file, problem.Line}, problem.Cause, problem.Fix)
		return
	}
	for root := range l.parse(file, text) {
		l.document(file, folder, root)
		if l.stopped {
			return
		}
	}
}

func (l *loader) document(file, folder string, root *node) {
	l.documents++
	if l.documents > maxDocuments {
		l.stop(place{file, root.line}, fmt.Sprintf("there are more than %d documents", maxDocuments),
			"apply them in smaller groups")
		return
	}
	d := &document{loader: l, file: file, folder: folder, lines: map[model.FieldPath]int{"": root.line}}
	if isKube(root) {
		d.readKube(root)
	} else if app := d.read(root); app != nil {
		l.add(d, app, len(l.apps))
	}
}

// add applies the rules that span apps to one that is valid by itself, and puts it at a position among them.
func (l *loader) add(d *document, app *model.Manifest, position int) {
	if first, taken := l.names[app.Name]; taken {
		l.report(d.place("name"), fmt.Sprintf("the app %q is also described at %s", app.Name, first),
			"rename or remove one")
		return
	}
	l.names[app.Name] = d.place("name")
	for i, route := range app.Routes {
		at := d.place(model.FieldPath("routes").Index(i))
		if first, taken := l.routes[route.Text()]; taken {
			l.report(at, fmt.Sprintf("the route %s is also claimed at %s", model.Quote(route.Text()), first),
				"give it to one app")
			continue
		}
		l.routes[route.Text()] = at
	}
	l.appBytes += proto.Size(app)
	if l.appBytes > model.MaxApplyBytes {
		l.stop(d.place(""), "with this one the apps are over the limit of "+model.FormatSize(model.MaxApplyBytes),
			"apply them in smaller groups")
	}
	slices.SortFunc(app.Routes, model.CompareRoutes)
	slices.Sort(app.Spec.Tags)
	app.Spec.Tags = slices.Compact(app.Spec.Tags)
	l.apps = slices.Insert(l.apps, min(position, len(l.apps)), app)
}
