package source

import (
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/belay-run/belay/internal/artifact/archive"
)

func (t *Tree) checkLinks() error {
	folders := map[string]bool{}
	for _, e := range t.entries {
		if e.kind.IsDir() {
			folders[e.path] = true
		}
	}
	isFolder := func(path string) bool { return folders[path] }
	var leaving []entry
	for _, e := range t.entries {
		if e.kind == fs.ModeSymlink && !archive.StaysInside(e.path, e.target, isFolder) {
			leaving = append(leaving, e)
		}
	}
	if len(leaving) == 0 {
		return nil
	}
	first := leaving[0]
	how := "leaves the folder"
	others := ""
	if path, inside := pathWithin(t.folder, first.target); filepath.IsAbs(first.target) && inside {
		relative, _ := filepath.Rel(filepath.Dir(first.path), path) // Both are local.
		return fmt.Errorf("the link %q has an absolute target, which would lead elsewhere on a cell; point it at %q",
			first.path, relative)
	}
	if !filepath.IsAbs(first.target) && filepath.IsLocal(filepath.Join(filepath.Dir(first.path), first.target)) {
		how = `may leave the folder, since its ".." follows a link or a folder that is not uploaded`
	}
	if len(leaving) > 1 {
		others = fmt.Sprintf(" (the first of %d such links)", len(leaving))
	}
	return fmt.Errorf("the link %q to %q %s%s; put a copy in its place, or list it in %s",
		first.path, first.target, how, others, IgnoreFile)
}
