package cell

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/runner/program"
)

// folderVersion covers every file in a cell's folder, the keeper's too. It rises only for a change that an
// older belay would misread.
const folderVersion = 1

// folder is the absolute path of a cell's folder.
type folder string

func (f folder) logs() string               { return keeper.LogDir(string(f)) }
func (f folder) states() string             { return filepath.Join(string(f), "notes") }
func (f folder) state(id string) string     { return filepath.Join(f.states(), id) }
func (f folder) instances() string          { return filepath.Join(string(f), "instances") }
func (f folder) instance(id string) string  { return filepath.Join(f.instances(), id) }
func (f folder) tombstones() string         { return filepath.Join(string(f), "spent") }
func (f folder) cache() string              { return filepath.Join(string(f), "cache") }
func (f folder) programs() string           { return filepath.Join(string(f), "programs") }
func (f folder) volumes() string            { return filepath.Join(string(f), "volumes") }
func (f folder) sources() string            { return filepath.Join(string(f), "sources") }
func (f folder) binary() string             { return filepath.Join(string(f), "belay") }
func (f folder) hookStates() string         { return filepath.Join(string(f), "attempts") }
func (f folder) hookState(id string) string { return filepath.Join(f.hookStates(), id) }

func (f folder) program(id string) program.Folder {
	return program.Folder(filepath.Join(f.programs(), id))
}

// home is an instance's own folder.
type home string

func (h home) files() string   { return filepath.Join(string(h), "files") }
func (h home) scratch() string { return filepath.Join(string(h), "scratch") }

// userHome is the HOME of a default user who has none.
func (h home) userHome() string { return filepath.Join(string(h), "home") }

// Only a member has these.
func (h home) renderedCopy() string { return filepath.Join(string(h), "rendering") }
func (h home) about() string        { return filepath.Join(string(h), "about") }
func (h home) binary() string       { return filepath.Join(string(h), "belay") }

// outsideHomes takes the home of an instance whose user cannot enter the data folder. Only root can enter
// root's default one.
const outsideHomes = "/var/lib/belay-instances"

// closedHomes takes the homes of containers, whose root could otherwise leave a setuid file for the machine's users.
func (f folder) closedHomes() string { return filepath.Join(string(f), "containers") }

func (f folder) closedHome(id string) home { return home(filepath.Join(f.closedHomes(), id)) }

// homeFor picks a home that all of these users can reach.
func (f folder) homeFor(id string, users []*process.User) home {
	if slices.ContainsFunc(users, func(user *process.User) bool { return user.BlockedAt(f.instances()) != "" }) {
		return home(filepath.Join(outsideHomes, id))
	}
	return home(f.instance(id))
}

// makeHome makes a home. For one that is outside the instances' folder, it first makes a link there, so that a sweep
// always finds it.
func (f folder) makeHome(id string, h home) error {
	if string(h) != f.instance(id) {
		parent, mode := filepath.Dir(string(h)), fs.FileMode(0o711)
		if parent == f.closedHomes() {
			mode = 0o700
		}
		if err := errors.Join(os.Symlink(string(h), f.instance(id)), files.MakeDir(parent, mode)); err != nil {
			return err
		}
	}
	return files.MakeDir(string(h), 0o711)
}

// openFolder changes nothing in a folder that it cannot read.
func openFolder(dir string) (folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	f := folder(dir)
	path := filepath.Join(dir, "version")
	text, err := os.ReadFile(path)
	version, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = files.MakeDir(dir, 0o711)
		if err == nil {
			err = renameio.WriteFile(path, fmt.Appendln(nil, folderVersion), 0o600, renameio.WithTempDir(dir))
		}
	case err != nil:
	case version > folderVersion:
		return "", fmt.Errorf("%s was written by a newer belay: it has version %d, and this one reads up to %d; "+
			"run the newer belay", dir, version, folderVersion)
	case version < 1:
		return "", fmt.Errorf("%s does not hold a version number; restore it, or use another data folder", path)
	}
	if err == nil {
		err = errors.Join(
			files.MakeDir(f.states(), 0o700),
			files.MakeDir(f.programs(), 0o700),
			files.MakeDir(f.instances(), 0o711),
			files.MakeDir(f.hookStates(), 0o700),
		)
	}
	if err != nil {
		return "", fmt.Errorf("cannot use the cell's folder: %w", err)
	}
	return f, nil
}

// clear removes what an instance needed while it ran.
func (f folder) clear(id string, log *slog.Logger) {
	outside := files.RemoveTree(string(f.closedHome(id)))
	if target, _ := os.Readlink(f.instance(id)); target == filepath.Join(outsideHomes, id) {
		outside = files.RemoveTree(target)
	}
	if err := errors.Join(outside, files.RemoveTree(f.instance(id)), os.RemoveAll(f.state(id))); err != nil {
		log.Warn("cannot remove an instance's files", "instance", id, "error", err)
	}
}

// forget removes the last of an instance: its program's status, which holds a task's result, and its hook runs.
func (f folder) forget(id string, log *slog.Logger) {
	if err := errors.Join(os.RemoveAll(string(f.program(id))), os.RemoveAll(f.hookState(id))); err != nil {
		log.Warn("cannot remove an instance's files", "instance", id, "error", err)
	}
}

// sweep clears every instance that is not in use.
func (f folder) sweep(inUse map[string]bool, log *slog.Logger) {
	for _, id := range listIDs(inUse, f.instances(), f.states()) {
		f.clear(id, log)
	}
}

// listIDs names the entries of some folders, but for those in except.
func listIDs(except map[string]bool, dirs ...string) (ids []string) {
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !except[entry.Name()] {
				ids = append(ids, entry.Name())
			}
		}
	}
	return ids
}
