// Package importer turns Procfiles and Compose files into manifests.
//
// Whatever a file has is either carried over or named in a note. The same files and variables give the same
// result, which package manifest has read back. It reads local files only, logs nothing, and its notes and
// errors hold nothing that a terminal would act on.
//
// A Compose file goes through these steps:
//
//   - The scanner (scan*.go) checks the limits, and records the line of each key.
//   - compose-go loads it (load.go). Values that may be secrets are masked by placeholders first (secret*.go).
//   - Each service becomes an app (compose.go), consuming the keys that it carries over (key.go).
//   - Each key that is left becomes a note (advice.go).
package importer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Options says what to import, and how.
type Options struct {
	// Paths has one Procfile, or Compose files of which the later override the earlier. "-" is Stdin.
	Paths []string
	Stdin io.Reader
	// Name, with a hyphen, starts the name of each app and secret. If nil, it is a Compose file's own, if any.
	Name *string
	// Environ is the user's shell, as from os.Environ.
	Environ  []string
	EnvFiles []string
	Profiles []string
	// InlineSecrets writes secret values out, in place of references to them.
	InlineSecrets bool
}

// Result is what some files become.
type Result struct {
	// YAML holds the manifests, each with its notes as comments.
	YAML  string
	Notes []Note
	// Secrets are those that the manifests refer to.
	Secrets []Secret
	// Images has each app's image by the app's name. It is empty for a process, and for an image that has yet to be
	// named.
	Images map[string]string
}

// app is a manifest that is being built.
type app struct {
	*model.Manifest
	// unnamedImage says that its image has a made-up name, which the user replaces.
	unnamedImage bool
	// source is a folder to upload.
	source string
	// origin is the part of the file that it comes from.
	origin position
}

// Import reads the files. Its error is a *yamldoc.Error if the fault is theirs.
func Import(ctx context.Context, options Options) (Result, error) {
	var files []file
	for _, path := range options.Paths {
		f, err := readInput(path, options.Stdin)
		if err != nil {
			return Result{}, err
		}
		if strings.TrimSpace(f.text) == "" && len(options.Paths) == 1 {
			return Result{}, f.at(0).inputError("it is empty", "give a Procfile or a Compose file")
		}
		if problem := cmp.Or(manifest.OtherFormat(f.name, f.text), notForImport(f)); problem != nil {
			return Result{}, f.inputError(problem)
		}
		if len(options.Paths) > 1 && isProcfile(f) {
			return Result{}, f.at(0).inputError("only Compose files can be merged, and this is not one",
				"import one file at a time")
		}
		files = append(files, f)
	}
	if len(files) == 0 {
		return Result{}, errors.New("there is no file to import")
	}
	var apps []*app
	var err error
	im := newImporter(options)
	if isProcfile(files[0]) {
		apps, err = im.procfile(files[0])
	} else {
		apps, err = im.compose(ctx, files)
	}
	err = cmp.Or(err, im.firstError)
	if err != nil {
		return Result{}, im.redactError(err)
	}
	im.noteSharedNames(files[0].at(0), apps)
	return im.finish(apps)
}

// notForImport knows a manifest or a Kubernetes document, whose lines would pass for a Procfile's.
func notForImport(f file) *yamldoc.Problem {
	if composeKey.MatchString(f.text) && strings.Contains(f.text, "services") ||
		strings.Contains(strings.ToLower(filepath.Base(f.name)), "procfile") {
		return nil
	}
	return manifest.NotForImport(f.text)
}

// redactError puts the names of variables in place of the placeholders in an error.
func (im *importer) redactError(err error) error {
	if invalid, ok := errors.AsType[*yamldoc.Error](err); ok {
		for i, problem := range invalid.Problems {
			invalid.Problems[i].File = im.placeholders.redact(problem.File)
			invalid.Problems[i].Cause = im.placeholders.redact(problem.Cause)
		}
	}
	return err
}

// importer is the state of one Import.
type importer struct {
	Options
	// prefix is empty, or ends in a hyphen.
	prefix       string
	notes        []Note
	placeholders *placeholders

	secrets      []Secret
	secretByName map[string]Secret
	// unmasked has the variable of each value that compose-go was given in place of its placeholder.
	unmasked map[string]string
	// validEnv has the names and values that an app has been given.
	validEnv map[[2]string]bool
	// vars holds the K of each ${var.K} that was written.
	vars map[string]string
	// firstError is the first fault that was found where no error can be returned.
	firstError error

	files, values, textBytes int
}

func newImporter(options Options) *importer {
	im := &importer{
		Options:      options,
		placeholders: newPlaceholders(),
		vars:         map[string]string{},
		secretByName: map[string]Secret{},
		unmasked:     map[string]string{},
		validEnv:     map[[2]string]bool{},
	}
	if options.Name != nil {
		im.setPrefix(*options.Name)
	}
	return im
}

var composeKey = regexp.MustCompile(`(?m)^ *["']?(services|include)["']?[ \t]*:[ \t]*($|[#&{\[])|\A\s*\{`)

// isProcfile goes by a file's name and, if that says nothing, by its text.
func isProcfile(f file) bool {
	name := strings.ToLower(filepath.Base(f.name))
	switch {
	case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
		return false
	case strings.Contains(name, "procfile"):
		return true
	default:
		return !composeKey.MatchString(f.text)
	}
}

// finish writes the apps out, and reads them back as `belay apply` will.
func (im *importer) finish(apps []*app) (Result, error) {
	slices.SortStableFunc(im.notes, compareNotes)
	im.notes = slices.Compact(im.notes)
	comments := map[string][]string{}
	for i := range im.notes {
		note := &im.notes[i]
		note.Text = im.placeholders.redact(note.Text)
		comments[note.app] = append(comments[note.app], "# "+note.brief()+"\n")
	}
	documents := make([]string, len(apps))
	images := map[string]string{}
	for i, a := range apps {
		documents[i] = strings.Join(comments[a.Name], "") + manifest.FormatWithSource(a.Manifest, a.source)
		images[a.Name] = a.Spec.Image.GetName()
		if a.unnamedImage {
			images[a.Name] = ""
		}
	}
	text := strings.Join(documents, "---\n")
	if general := comments[""]; general != nil {
		text = strings.Join(general, "") + "\n" + text
	}
	if err := im.validate(text, position{file: apps[0].origin.file}, "as manifests"); err != nil {
		// Only now is it worth finding the app that is at fault.
		for i, a := range apps {
			if own := im.validate(documents[i], a.origin, "as the app "+a.Name); own != nil {
				return Result{}, own
			}
		}
		return Result{}, err
	}
	return Result{YAML: text, Notes: im.notes, Secrets: im.secrets, Images: images}, nil
}

// validate loads the generated manifests. It reports their problems at the input's position, since the user has not
// seen the generated lines.
func (im *importer) validate(text string, origin position, what string) error {
	_, err := manifest.Load([]string{"-"}, strings.NewReader(text), im.vars)
	if invalid, ok := errors.AsType[*yamldoc.Error](err); ok {
		for i, problem := range invalid.Problems {
			invalid.Problems[i] = origin.problem(what+": "+problem.Cause, problem.Fix)
		}
	}
	return err
}
