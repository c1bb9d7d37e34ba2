// Package files writes the files and folders of instances, and gives them to the users who run those.
//
// An instance's user may change its folders at any moment. So nothing here follows a link out of a folder, or opens
// a file in a way that could wait.
package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

var safeName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_-]{1,200}$`) })

// SafeName reports whether an ID or an app's name from the server can be used as a file name.
func SafeName(name string) bool { return safeName().MatchString(name) }

// Access says who may read an instance's files and its volume.
type Access struct {
	// User is nil for the cell's own.
	User *process.User
	// Shared opens the files to all of a container's users, since many images start as one and go on as another.
	// Such files must be kept in a folder that is closed to the machine's own users.
	Shared bool
}

func (a Access) modes() (file, folder fs.FileMode) {
	if a.Shared {
		return 0o644, 0o755
	}
	return 0o600, 0o700
}

// MakeDir makes a folder unless it exists, and gives it this mode whatever the umask.
func MakeDir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(path, mode)
}

// RemoveTree is os.RemoveAll, but also removes folders that an app has made read-only.
func RemoveTree(path string) error {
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

// ChownTree gives a folder and all that it holds to a user, who is nil for the cell's own.
func ChownTree(dir string, user *process.User) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	uid, gid := user.IDs()
	return chownBelow(root, ".", uid, gid)
}

// chownBelow does without fs.WalkDir, which refuses names that are not UTF-8.
func chownBelow(root *os.Root, name string, uid, gid int) error {
	dir, err := root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	entries, err := dir.ReadDir(0)
	if err := errors.Join(err, dir.Chown(uid, gid), dir.Close()); err != nil {
		return err
	}
	for _, entry := range entries {
		if below := filepath.Join(name, entry.Name()); entry.IsDir() {
			err = chownBelow(root, below, uid, gid)
		} else {
			err = root.Lchown(below, uid, gid)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ReadRegular reads the start of a file, and never waits for a FIFO.
func ReadRegular(root *os.Root, name string, limit int) ([]byte, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, fs.ErrInvalid)
	}
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}
