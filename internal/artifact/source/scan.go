// Package source turns a folder into the archive that is uploaded, and checks such archives.
//
// The archive is a tar file that depends only on the folder's paths, contents, executable bits and links. Its
// digest is taken before compression. No archive is ever held in memory or left on disk.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	portable "github.com/containerd/continuity/fs"
	"github.com/dustin/go-humanize"

	"github.com/belay-run/belay/internal/artifact/archive"
	"github.com/belay-run/belay/internal/core/model"
)

// Limits bound a source.
func Limits() archive.Limits {
	return archive.Limits{Bytes: model.MaxSourceBytes, Entries: model.MaxSourceEntries}
}

// Tree is a folder as it was found. The errors of its methods, like Scan's, say what to do next.
type Tree struct {
	// Files counts its files and links, and Bytes what they hold.
	Files int
	Bytes int64
	// LeftOut says what is not in it although no rule asked for that, and why.
	LeftOut []string
	// Manifests has the paths that are not in it because they look like manifests.
	Manifests []string
	// EnvFiles has the paths that are not in it because such files hold secrets.
	EnvFiles []string

	scanner
	// entries has each folder before what it holds, and those in the order of their names' bytes.
	entries []entry
}

// scanner has the settings with which a tree was listed.
type scanner struct {
	folder, namedIn string
	withEnvFiles    bool
	limits          archive.Limits
	isManifest      func(path string) bool
}

// entry is a file, a folder or a link. Its path starts at the tree's folder.
type entry struct {
	path   string
	kind   fs.FileMode
	target string
	fileVersion
}

// fileVersion differs once a file has been written to, replaced or given another mode.
type fileVersion struct {
	size, modified, changed int64
	executable              bool
}

func versionOf(info fs.FileInfo) fileVersion {
	changed := portable.StatCtime(info.Sys().(*syscall.Stat_t)) // macOS has another name for the field.
	return fileVersion{info.Size(), info.ModTime().UnixNano(), changed.Nano(), info.Mode()&0o100 != 0}
}

// Scan lists a folder, and reads only its ignore files and what may be manifests. Those are left out, so that a
// change to an app's count or routes is no change to any source. So is namedIn, the file that names the folder,
// if there is one, whatever it is called, and so are env files.
func Scan(
	ctx context.Context, folder, namedIn string, limits archive.Limits, isManifest func(path string) bool,
) (*Tree, error) {
	return scanner{folder: folder, namedIn: namedIn, limits: limits, isManifest: isManifest}.scan(ctx)
}

// WithEnvFiles lists the folder as it was uploaded before DEFAULTS_V2.
func (t *Tree) WithEnvFiles(ctx context.Context) (*Tree, error) {
	with := t.scanner
	with.withEnvFiles = true
	return with.scan(ctx)
}

func (s scanner) scan(ctx context.Context) (*Tree, error) {
	t := &Tree{scanner: s}
	info, err := os.Stat(t.folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such folder; build it first, or check the path, " +
			"which starts at the manifest's folder")
	case err != nil:
		return nil, fmt.Errorf("%w; check the path and its permissions", withoutPath(err))
	case !info.IsDir():
		return nil, errors.New("it is not a folder; name the folder that holds the app's files")
	case isDataFolder(t.folder):
		return nil, errors.New("it is a data folder of belay, with its keys; keep the app's files in another")
	}
	defaults, _ := rules(nil).with("", []byte(".git\n"+IgnoreFile)) // These are well formed.
	if path, inside := pathWithin(t.folder, t.namedIn); inside && t.namedIn != "" {
		defaults = append(defaults, literalRule(path))
	}
	if err := t.walk(ctx, "", defaults); err != nil {
		return nil, err
	}
	switch {
	case uint64(t.Bytes) > t.limits.Bytes:
		largest := t.largest(func(e entry) int64 { return e.size }, formatBytes)
		return nil, fmt.Errorf("its files take %s, over the limit of %s; the largest are %s; "+
			"list what the app does not need in %s",
			formatBytes(t.Bytes), formatBytes(int64(t.limits.Bytes)), largest, IgnoreFile)
	case t.Files == 0:
		return nil, fmt.Errorf("it has no file to upload; build it first, or check the path and %s", IgnoreFile)
	}
	return t, t.checkLinks()
}

// Has reports whether a file's content is in the tree.
func (t *Tree) Has(file string) bool {
	file, err := filepath.EvalSymlinks(file)
	path, inside := pathWithin(t.folder, file)
	return err == nil && inside && slices.ContainsFunc(t.entries, func(e entry) bool { return e.path == path })
}

// pathWithin returns a file's path from a folder, however each of them is reached.
func pathWithin(folder, file string) (path string, inside bool) {
	parent, err := filepath.Abs(filepath.Dir(file))
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent)
	}
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err == nil {
		path, err = filepath.Rel(folder, filepath.Join(parent, filepath.Base(file)))
	}
	return path, err == nil && filepath.IsLocal(path)
}

// isDataFolder recognises one by its files, since it may be any process's.
func isDataFolder(folder string) bool {
	has := func(name string) bool {
		info, err := os.Lstat(filepath.Join(folder, name))
		return err == nil && info.Mode().IsRegular()
	}
	return has("lock") && (has("client.yaml") || has("machine.json") || has("state.db") && has("key"))
}

// walk adds what is in the folder base, which is empty or ends with a slash.
func (t *Tree) walk(ctx context.Context, base string, inherited rules) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	children, err := os.ReadDir(t.absolute(base))
	if err != nil {
		return unreadableError(filepath.Clean(base), err)
	}
	own := inherited
	if slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == IgnoreFile }) {
		own, err = t.readRules(base, inherited)
		if err != nil {
			return err
		}
	}
	for _, child := range children {
		path := base + child.Name()
		switch ignored, matched := own.ignore(path, child.IsDir()); {
		case ignored:
		case !t.withEnvFiles && isEnvPath(t.absolute(path)) && !own.includesByName(path, child.IsDir()):
			t.EnvFiles = append(t.EnvFiles, path)
		// Once over the limit, the walk goes on only to find the largest paths.
		case !matched && uint64(t.Bytes) <= t.limits.Bytes && t.isManifest(t.absolute(path)):
			t.Manifests = append(t.Manifests, path)
		case child.IsDir() && isDataFolder(t.absolute(path)):
			t.LeftOut = append(t.LeftOut, strconv.Quote(path)+" is a data folder of belay")
		case child.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			t.LeftOut = append(t.LeftOut, strconv.Quote(path)+" is "+specialName(child.Type()))
		default:
			err = t.add(path, child)
			if err == nil && child.IsDir() {
				err = t.walk(ctx, path+"/", own)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Tree) absolute(path string) string { return filepath.Join(t.folder, path) }

func (t *Tree) readRules(base string, inherited rules) (rules, error) {
	path := base + IgnoreFile
	// It may be a link, as to a .gitignore.
	if info, err := os.Stat(t.absolute(path)); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is neither a file nor a link to one; remove it", path)
	}
	file, err := os.Open(t.absolute(path))
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxIgnoreBytes+1))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w; check its permissions", path, withoutPath(err))
	}
	if len(data) > maxIgnoreBytes {
		return nil, fmt.Errorf("%q is over the limit of %s; use patterns in place of single names",
			path, formatBytes(maxIgnoreBytes))
	}
	return inherited.with(base, data)
}

func (t *Tree) add(path string, child fs.DirEntry) (err error) {
	e := entry{path: path, kind: child.Type()}
	if e.kind == fs.ModeSymlink {
		e.target, err = os.Readlink(t.absolute(path))
	} else if e.kind.IsRegular() {
		var info fs.FileInfo
		info, err = child.Info()
		if err == nil {
			e.fileVersion = versionOf(info)
		}
	}
	if err != nil {
		return unreadableError(path, err)
	}
	t.entries = append(t.entries, e)
	t.Bytes += e.size
	if !e.kind.IsDir() {
		t.Files++
	}
	if len(t.entries) > t.limits.Entries {
		largest := t.largest(func(entry) int64 { return 1 }, humanize.Comma)
		return fmt.Errorf("it has over %s files and folders, which is the limit; the most so far are in %s; "+
			"list what the app does not need in %s",
			humanize.Comma(int64(t.limits.Entries)), largest, IgnoreFile)
	}
	return nil
}

func specialName(kind fs.FileMode) string {
	switch {
	case kind&fs.ModeSocket != 0:
		return "a socket"
	case kind&fs.ModeNamedPipe != 0:
		return "a named pipe"
	default:
		return "a device"
	}
}

func formatBytes(n int64) string { return strings.Replace(humanize.IBytes(uint64(n)), ".0 ", " ", 1) }

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func unreadableError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return changedError(path)
	}
	return fmt.Errorf("cannot read %q: %w; check its permissions, or list it in %s",
		path, withoutPath(err), IgnoreFile)
}

func changedError(path string) error {
	return fmt.Errorf("%q changed while the folder was being read; let whatever writes it finish and try again, "+
		"or list it in %s", path, IgnoreFile)
}
