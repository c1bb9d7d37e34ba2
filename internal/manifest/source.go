package manifest

import (
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// Folder is an app's source as its manifest names it. Load does not look into it, and leaves the app's
// Spec.Source empty for whoever does.
type Folder struct {
	App *model.Manifest
	// Path is absolute.
	Path string
	// Manifest is the file that names it, as it was given to Load, and Line is where.
	Manifest string
	Line     int
}

// File is the path of the manifest, or empty for stdin.
func (f Folder) File() string {
	if f.Manifest == stdinName {
		return ""
	}
	return f.Manifest
}

// Place says where the folder is named, as a problem's first words do.
func (f Folder) Place() string { return yamldoc.Position{File: f.Manifest, Line: f.Line}.String() }

const digestPrefix = "sha256:"

func sourceFolder(v value, app *model.Manifest) Folder {
	const example = "name a folder on this machine, as in ./build"
	path := v.Text()
	digest, hashed := strings.CutPrefix(path, digestPrefix)
	switch {
	case path == "":
		v.Fail("it is empty", "write . for the folder of this file")
	case strings.Contains(path, "://") || strings.HasPrefix(path, "git@"):
		v.Fail("belay does not download a source", example)
	case hashed && model.IsDigest(digest):
		v.Fail("this is the hash of an earlier upload", example+", or use `belay rollback`")
	}
	return Folder{App: app, Path: readFolder(v), Manifest: v.Doc.File, Line: v.Line}
}

func writeSource(s *model.Source) any {
	if s.GetDigest() == "" {
		return nil
	}
	return digestPrefix + s.Digest
}
