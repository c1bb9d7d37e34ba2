package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

const (
	// The longest path and file name that Linux takes.
	maxPath = 4095
	maxName = 255
	// maxNames bounds the memory that a layout takes.
	maxNames = 64 << 20
)

// Limits bound what one archive may unpack to.
type Limits struct {
	Bytes uint64
	// Entries counts the folders that paths imply too.
	Entries int
}

// DefaultLimits are those of a cell.
func DefaultLimits() Limits { return Limits{Bytes: 8 << 30, Entries: 500_000} }

func (l Limits) tooLarge() error {
	return fmt.Errorf("the archive unpacks to over %s", humanize.IBytes(l.Bytes))
}

// layout is the tree that an archive would make. No path in it leads through a link.
type layout struct {
	limits Limits
	nodes  map[string]node
	links  []link

	bytes          uint64
	entries, names int
}

func newLayout(limits Limits) *layout {
	return &layout{limits: limits, nodes: map[string]node{".": {kind: folder}}}
}

type node struct {
	kind kind
	mode fs.FileMode
}

type link struct{ name, target string }

// cleanPath cleans a path in an archive.
func cleanPath(name string) (string, error) {
	clean := path.Clean(name)
	tooLong := func(part string) bool { return len(part) > maxName }
	switch parts := strings.Split(clean, "/"); {
	case len(name) > maxPath, strings.ContainsRune(name, 0), slices.ContainsFunc(parts, tooLong):
		return "", fmt.Errorf("the archive's path %.80q cannot be a file's name", name)
	case path.IsAbs(clean), parts[0] == "..":
		return "", fmt.Errorf("the archive's path %q leaves its folder", name)
	}
	return clean, nil
}

func (s *layout) add(e entry) error {
	name, err := cleanPath(e.name)
	if err != nil {
		return err
	}
	if e.size > s.limits.Bytes-s.bytes {
		return s.limits.tooLarge()
	}
	s.bytes += e.size
	s.names += len(e.name) + len(e.target)
	switch e.kind {
	case special:
		return fmt.Errorf("the archive's %q is a device or the like, not a file, a folder or a link", e.name)
	case hardLink:
		if target, err := cleanPath(e.target); err != nil || s.nodes[target].kind != regular {
			return fmt.Errorf("the archive's hard link %q does not lead to one of its files", e.name)
		}
		e.kind = regular
	case symlink:
		s.links = append(s.links, link{name, e.target})
	case regular:
		if _, err := io.Copy(io.Discard, e.content); err != nil {
			return damaged(err)
		}
	case folder:
	}
	return s.place(name, node{e.kind, e.mode})
}

func (s *layout) place(name string, n node) error {
	for implied := false; ; implied = true {
		before, known := s.nodes[name]
		if known && (before.kind == folder) != (n.kind == folder) {
			return fmt.Errorf("the archive has %q both as a folder and as a file or a link", name)
		}
		if known && implied {
			return nil
		}
		s.entries++
		if s.entries > s.limits.Entries {
			return fmt.Errorf("the archive has over %d entries", s.limits.Entries)
		}
		if s.names > maxNames {
			return fmt.Errorf("the archive's paths take over %s", humanize.IBytes(maxNames))
		}
		s.nodes[name] = n
		name = name[:max(strings.LastIndexByte(name, '/'), 0)]
		n = node{folder, 0o755}
		if name == "" {
			return nil
		}
	}
}

func (s *layout) checkLinks() error {
	for _, l := range s.links {
		if l.target == "" || len(l.target) > maxPath || strings.ContainsRune(l.target, 0) {
			return fmt.Errorf("the archive's link %q has no valid target", l.name)
		}
		if !StaysInside(l.name, l.target, func(name string) bool { return s.nodes[name].kind == folder }) {
			return fmt.Errorf("the archive's link %q to %q leaves its folder", l.name, l.target)
		}
	}
	return nil
}

// StaysInside reports whether a link leads to a place in its tree, given that the tree's other links do. It lets
// ".." climb only out of the tree's own folders: above a link, it could be anywhere.
func StaysInside(name, target string, isFolder func(name string) bool) bool {
	at := path.Dir(name)
	for part := range strings.SplitSeq(target, "/") {
		if part == ".." && (at == "." || !isFolder(at)) {
			return false
		}
		at = path.Join(at, part)
	}
	return !path.IsAbs(target)
}

// sorted has each folder before what it holds.
func (s *layout) sorted() []string { return slices.Sorted(maps.Keys(s.nodes)) }

// checkConflicts looks for anything in the way that a rename would not replace.
func (s *layout) checkConflicts(root *os.Root) error {
	for _, name := range s.sorted() {
		switch info, err := root.Lstat(name); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case info.IsDir() && s.nodes[name].kind != folder:
			return fmt.Errorf("the archive's %q would replace a folder", name)
		case !info.IsDir() && s.nodes[name].kind == folder:
			return fmt.Errorf("the archive's folder %q would replace a file or a link", name)
		}
	}
	return nil
}
