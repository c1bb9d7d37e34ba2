package manifest

import (
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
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
func (f Folder) Place() string { return Place(f.Manifest, f.Line) }

const digestPrefix = "sha256:"

func (d *document) source(v value, m *model.Manifest) *model.Source {
	const example = "name a folder on this machine, as in ./build"
	path := d.text(v)
	digest, hashed := strings.CutPrefix(path, digestPrefix)
	switch {
	case path == "":
		d.fail(v, "it is empty", "write . for the folder of this file")
	case strings.HasPrefix(path, "~"):
		d.fail(v, "only a shell knows what ~ stands for", "write the folder's whole path")
	case strings.Contains(path, "://") || strings.HasPrefix(path, "git@"):
		d.fail(v, "belay does not download a source", example)
	case hashed && model.IsDigest(digest):
		d.fail(v, "this is the hash of an earlier upload", example+", or use `belay rollback`")
	case !filepath.IsAbs(path):
		path = filepath.Join(d.folder, path)
	}
	d.folders = append(d.folders, Folder{App: m, Path: filepath.Clean(path), Manifest: d.file, Line: v.line})
	return new(model.Source)
}

func (w *writer) source(s *model.Source) {
	if s.GetDigest() != "" {
		w.line("source: " + inline(digestPrefix+s.Digest))
	}
}
