package files

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Binary gives instances the agent's own binary. Each gets a hard link, which outlasts the agent and whatever
// becomes of the installed file. The links are to one file in the cell's folder, so that it is copied at most once.
type Binary struct {
	// Path is that file.
	Path string

	mu      sync.Mutex
	current bool
}

// Link puts the binary at a path.
func (b *Binary) Link(to string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.current {
		if err := linkOrCopy("/proc/self/exe", b.Path); err != nil {
			return err
		}
	}
	err := linkOrCopy(b.Path, to)
	b.current = err == nil
	return err
}

// linkOrCopy atomically makes a link or a copy that any user may run.
func linkOrCopy(from, to string) error {
	source, err := os.Stat(from)
	if err != nil {
		return err
	}
	if there, err := os.Stat(to); err == nil && os.SameFile(source, there) {
		return nil
	}
	draft := to + ".new"
	_ = os.Remove(draft)
	anyoneMayRun := source.Mode()&0o555 == 0o555
	if !anyoneMayRun || unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, draft, unix.AT_SYMLINK_FOLLOW) != nil {
		if err := copyProgram(from, draft); err != nil {
			_ = os.Remove(draft)
			return err
		}
	}
	return os.Rename(draft, to)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(0o755), target.Close())
}
