package router

import (
	"fmt"
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"
)

// processLock tells which of a data folder's router processes are running. During an upgrade there are several. Each
// locks a byte of one empty file, and the kernel unlocks it when the process ends, even by a crash.
type processLock struct{ file *os.File }

// lockProcess must be called at most once in a process for one file, since closing any descriptor of a file drops
// the process's locks on it.
func lockProcess(path, id string) (processLock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return processLock{}, fmt.Errorf("the router cannot use the data folder: %w", err)
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, lockRange(id)); err != nil {
		_ = file.Close()
		return processLock{}, fmt.Errorf("the router cannot lock %s: %w", file.Name(), err)
	}
	return processLock{file}, nil
}

func lockRange(id string) *unix.Flock_t {
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
}

// isRunning reports whether another process has this ID. If that cannot be told, it reports true.
func (p processLock) isRunning(id string) bool {
	lock := lockRange(id)
	return unix.FcntlFlock(p.file.Fd(), unix.F_GETLK, lock) != nil || lock.Type != unix.F_UNLCK
}

func (p processLock) unlock() { _ = p.file.Close() }
