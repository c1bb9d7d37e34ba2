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

	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/runner/program"
)

// folderVersion covers every file in a cell's folder, the keeper's too. It rises only for a change that an
// older belay would misread.
const folderVersion = 1

// folder is the absolute path of a cell's folder.
type folder string

func (f folder) logs() string              { return keeper.LogDir(string(f)) }
func (f folder) notes() string             { return filepath.Join(string(f), "notes") }
func (f folder) note(id string) string     { return filepath.Join(f.notes(), id) }
func (f folder) instances() string         { return filepath.Join(string(f), "instances") }
func (f folder) instance(id string) string { return filepath.Join(f.instances(), id) }
func (f folder) spent() string             { return filepath.Join(string(f), "spent") }
func (f folder) cache() string             { return filepath.Join(string(f), "cache") }
func (f folder) programs() string          { return filepath.Join(string(f), "programs") }
func (f folder) shelf() shelf              { return shelf(filepath.Join(string(f), "volumes")) }
func (f folder) binary() string            { return filepath.Join(string(f), "belay") }
func (f folder) allAttempts() string       { return filepath.Join(string(f), "attempts") }
func (f folder) attempts(id string) string { return filepath.Join(f.allAttempts(), id) }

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
func (h home) rendering() string { return filepath.Join(string(h), "rendering") }
func (h home) about() string     { return filepath.Join(string(h), "about") }
func (h home) binary() string    { return filepath.Join(string(h), "belay") }

// outsideHomes takes the home of an instance whose user cannot enter the data folder, as nobody but root
// can enter root's default one.
const outsideHomes = "/var/lib/belay-instances"

// closedHomes takes the homes of containers, whose root could otherwise leave a setuid file for the machine's users.
func (f folder) closedHomes() string { return filepath.Join(string(f), "containers") }

func (f folder) homeFor(id string, n note) home {
	if n.contained() {
		return home(filepath.Join(f.closedHomes(), id))
	}
	if slices.ContainsFunc(n.users, func(user *process.User) bool { return user.Barrier(f.instances()) != "" }) {
		return home(filepath.Join(outsideHomes, id))
	}
	return home(f.instance(id))
}

// makeHome links to a home that is outside before it makes it, so that it is always found and cleared.
func (f folder) makeHome(id string, h home) error {
	if string(h) != f.instance(id) {
		parent, mode := filepath.Dir(string(h)), fs.FileMode(0o711)
		if parent == f.closedHomes() {
			mode = 0o700
		}
		if err := errors.Join(os.Symlink(string(h), f.instance(id)), makeDir(parent, mode)); err != nil {
			return err
		}
	}
	return makeDir(string(h), 0o711)
}

// openFolder changes nothing in a folder that it cannot read.
func openFolder(dir string) (folder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	f, path := folder(dir), filepath.Join(dir, "version")
	text, err := os.ReadFile(path)
	version, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = makeDir(dir, 0o711)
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
		err = errors.Join(makeDir(f.notes(), 0o700), makeDir(f.programs(), 0o700), makeDir(f.instances(), 0o711),
			makeDir(f.allAttempts(), 0o700), makeDir(string(f.shelf()), 0o711))
	}
	if err != nil {
		return "", fmt.Errorf("cannot use the cell's folder: %w", err)
	}
	return f, nil
}

// makeDir gives the folder this mode whatever the umask.
func makeDir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(path, mode)
}

// clear removes what an instance needed while it ran.
func (f folder) clear(id string, log *slog.Logger) {
	outside := removeTree(filepath.Join(f.closedHomes(), id))
	if target, _ := os.Readlink(f.instance(id)); target == filepath.Join(outsideHomes, id) {
		outside = removeTree(target)
	}
	if err := errors.Join(outside, removeTree(f.instance(id)), os.RemoveAll(f.note(id))); err != nil {
		log.Warn("cannot remove an instance's files", "instance", id, "error", err)
	}
}

// forget removes the last of an instance: its supervisor's status, which holds a task's result, and its attempts.
func (f folder) forget(id string, log *slog.Logger) {
	if err := errors.Join(os.RemoveAll(string(f.program(id))), os.RemoveAll(f.attempts(id))); err != nil {
		log.Warn("cannot remove an instance's files", "instance", id, "error", err)
	}
}

// sweep clears every instance that is not in use.
func (f folder) sweep(inUse func(id string) bool, log *slog.Logger) {
	for _, dir := range []string{f.instances(), f.notes()} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !inUse(entry.Name()) {
				f.clear(entry.Name(), log)
			}
		}
	}
}

// removeTree also removes folders that an app has made read-only.
func removeTree(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	if root, err := os.OpenRoot(path); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
	}
	return os.RemoveAll(path)
}
