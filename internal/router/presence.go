package router

import (
	"fmt"
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"
)

// presence tells which of a data folder's router processes run: during an upgrade there are several. Each
// locks a byte of one empty file, and the kernel lets go of it when the process ends, however that comes.
type presence struct{ file *os.File }

// enter must be called at most once in a process for one file, since its locks go with any close.
func enter(path, id string) (presence, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return presence{}, fmt.Errorf("the router cannot use the data folder: %w", err)
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, byteOf(id)); err != nil {
		_ = file.Close()
		return presence{}, fmt.Errorf("the router cannot lock %s: %w", file.Name(), err)
	}
	return presence{file}, nil
}

func byteOf(id string) *unix.Flock_t {
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
}

// runs reports whether another process has this ID. In doubt, one does.
func (p presence) runs(id string) bool {
	lock := byteOf(id)
	return unix.FcntlFlock(p.file.Fd(), unix.F_GETLK, lock) != nil || lock.Type != unix.F_UNLCK
}

func (p presence) exit() { _ = p.file.Close() }
