package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	sourcetree "github.com/belay-run/belay/internal/artifact/source"
	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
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
	trees, sources := map[key]*sourcetree.Tree{}, map[*sourcetree.Tree]*model.Source{}
	var all []hashedSource
	var warnings, notes []string
	for _, folder := range bundle.Folders {
		k := key{folder.Path, folder.Manifest}
		if trees[k] == nil {
			tree, err := sourcetree.Scan(ctx, folder.Path, folder.File(), sourcetree.Limits())
			if err != nil {
				return nil, sourceFailure(ctx, folder, err)
			}
			if at := slices.IndexFunc(bundle.SecretFiles, tree.Has); at >= 0 {
				return nil, sourceFailure(ctx, folder,
					fmt.Errorf("%q holds secrets and would be uploaded with it; list it in %s",
						bundle.SecretFiles[at], sourcetree.IgnoreFile))
			}
			trees[k], warnings = tree, slices.Concat(warnings, misplacedIgnoreFile(folder, bundle.Folders),
				leftOutWarnings(folder, tree.LeftOut))
			notes = append(notes, manifestNotes(folder, tree.Manifests)...)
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
		all[i].source, h.App.Spec.Source = sources[h.tree], sources[h.tree]
	}
	s.warn(warnings...)
	for _, note := range notes {
		s.note(note)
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
	if err != nil || !hasRules(beside) || hasRules(folder.Path) ||
		slices.ContainsFunc(all, func(f manifest.Folder) bool { return f.Path == beside }) {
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

// manifestNotes tells of a guess that no rule of the user's stands behind.
func manifestNotes(folder manifest.Folder, paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: source: manifests are left out: %s", folder.Place(), firstPaths(paths, 5))}
}

func firstPaths(paths []string, limit int) string {
	names := strings.Join(mapSlice(paths[:min(len(paths), limit)], strconv.Quote), ", ")
	if len(paths) > limit {
		names += fmt.Sprintf(" and %d more", len(paths)-limit)
	}
	return names
}

func sourceFailure(ctx context.Context, folder manifest.Folder, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, "the source of "+folder.App.Name+"; nothing was changed")
	}
	return fmt.Errorf("%s: source %q: %s", folder.Place(), folder.Path, client.Explain(err))
}

// progressMeter shows how far a folder has been read: as a bar on a terminal, and elsewhere as a line now and then.
type progressMeter struct {
	to        *screen.Printer
	app, verb string
	total     int64
	every     time.Duration
	shown     time.Time
}

func (s *session) newMeter(h hashedSource, verb string) *progressMeter {
	m := &progressMeter{
		to:    s.progress(),
		app:   h.App.Name,
		verb:  verb,
		total: h.tree.Bytes,
		every: 10 * time.Second,
		shown: time.Now(),
	}
	if m.to.Live() {
		m.every = 100 * time.Millisecond
	}
	return m
}

func (m *progressMeter) show(done int64) {
	if time.Since(m.shown) < m.every {
		return
	}
	m.shown = time.Now()
	line := labeled(m.app, screen.Plain.Textf("%s its source, %s of %s",
		m.verb, humanize.IBytes(uint64(done)), humanize.IBytes(uint64(m.total))))
	if !m.to.Live() {
		m.to.Print(line)
		return
	}
	const width = 24
	filled := int(done * width / m.total)
	m.to.Draw([]screen.Line{
		append(line, screen.Cyan.Text("  "+strings.Repeat("█", filled)),
			screen.Dim.Text(strings.Repeat("░", width-filled))),
	})
}

// end takes the bar away.
func (m *progressMeter) end() { m.to.Print() }
