package volumes

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/durable"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

const seedSuffix = ".seed"

// Seed gives an empty volume what its image has in its place, whole or not at all. Images count on that
// folder's owner and mode, and some on its files.
func Seed(volume string, user *process.User, copyTo func(dir string) (found bool, _ error)) error {
	dir, err := os.Open(volume)
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, err := dir.ReadDir(1); !errors.Is(err, io.EOF) {
		return err
	}
	draft := volume + seedSuffix
	if err := files.RemoveTree(draft); err != nil {
		return err
	}
	found, err := copyTo(draft)
	if err != nil {
		return err
	}
	if !found { // An image that starts as root may need it after it has become another user.
		return dir.Chmod(0o755)
	}
	if user != nil {
		if err := files.ChownTree(draft, user); err != nil {
			return err
		}
	}
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return err
	}
	// Unlike os.Rename, this replaces a folder, and only an empty one.
	if err := unix.Rename(draft, volume); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(volume))
}
