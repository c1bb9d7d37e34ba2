package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	sourcetree "github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/phrase"
	"github.com/belay-run/belay/internal/manifest"
)

// hashedSource is an app's source folder that has been read.
type hashedSource struct {
	manifest.Folder
	tree   *sourcetree.Tree
	source *model.Source
}

// hashSources reads the bundle's folders, and gives each app's spec its source. It lists all of them before it
// reads any, so that one over a limit is refused at once.
func (s *session) hashSources(ctx context.Context, bundle manifest.Bundle) ([]hashedSource, error) {
	type key struct{ path, manifest string }
	trees := map[key]*sourcetree.Tree{}
	sources := map[*sourcetree.Tree]*model.Source{}
	var all []hashedSource
	var warnings, notes []string
	for _, folder := range bundle.Folders {
		k := key{folder.Path, folder.Manifest}
		if trees[k] == nil {
			tree, err := sourcetree.Scan(ctx, folder.Path, folder.File(), sourcetree.Limits(), manifest.Recognise)
			if err != nil {
				return nil, sourceFailure(ctx, folder, err)
			}
			if at := slices.IndexFunc(bundle.SecretFiles, tree.Has); at >= 0 {
				return nil, sourceFailure(ctx, folder,
					fmt.Errorf("%q holds secrets and would be uploaded with it; list it in %s",
						bundle.SecretFiles[at], sourcetree.IgnoreFile))
			}
			trees[k] = tree
			warnings = append(warnings, misplacedIgnoreFile(folder, bundle.Folders)...)
			warnings = append(warnings, leftOutWarnings(folder, tree.LeftOut)...)
			if len(tree.Manifests) > 0 { // They are left out by a guess, and not by a rule of the user's.
				notes = append(notes, folder.Place()+": source: manifests are left out: "+firstPaths(tree.Manifests, 5))
			}
		}
		all = append(all, hashedSource{Folder: folder, tree: trees[k]})
	}
	for i, h := range all {
		if sources[h.tree] == nil {
			m := s.newMeter(h, "reading")
			found, err := h.tree.Hash(ctx, m.show)
			m.end()
			if err != nil {
				return nil, sourceFailure(ctx, h.Folder, err)
			}
			sources[h.tree] = found
		}
		all[i].source = sources[h.tree]
		h.App.Spec.Source = sources[h.tree]
	}
	s.warn(warnings...)
	for _, note := range notes {
		s.notef("%s", note)
	}
	return all, s.handleEnvFiles(ctx, bundle, all)
}

// misplacedIgnoreFile warns of an ignore file that lies beside a manifest, and so outside its source, with none inside.
func misplacedIgnoreFile(folder manifest.Folder, all []manifest.Folder) []string {
	hasRules := func(dir string) bool {
		_, err := os.Lstat(filepath.Join(dir, sourcetree.IgnoreFile))
		return err == nil
	}
	beside, err := filepath.Abs(filepath.Dir(folder.Manifest))
	isSource := slices.ContainsFunc(all, func(f manifest.Folder) bool { return f.Path == beside })
	if err != nil || isSource || !hasRules(beside) || hasRules(folder.Path) {
		return nil
	}
	return []string{
		fmt.Sprintf("%s: source: the %s beside this file is not read; put it in %q",
			folder.Place(), sourcetree.IgnoreFile, folder.Path),
	}
}

func leftOutWarnings(folder manifest.Folder, reasons []string) []string {
	const limit = 5
	warnings := mapSlice(reasons[:min(len(reasons), limit)], func(reason string) string {
		return fmt.Sprintf("%s: source: %s, so it is left out; list it in %s",
			folder.Place(), reason, sourcetree.IgnoreFile)
	})
	if len(reasons) > limit {
		warnings = append(warnings, fmt.Sprintf("%s: source: and so are %d more", folder.Place(), len(reasons)-limit))
	}
	return warnings
}

func firstPaths(paths []string, limit int) string {
	return phrase.List(mapSlice(paths, strconv.Quote), limit)
}

func sourceFailure(ctx context.Context, folder manifest.Folder, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, "the source of "+folder.App.Name+"; nothing was changed")
	}
	return fmt.Errorf("%s: source %q: %s", folder.Place(), folder.Path, client.Explain(err))
}
