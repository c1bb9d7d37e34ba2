package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/client"
)

// Others may pass through the data folder, since an instance with a `user` has its files below it. Every
// file in it that holds a secret is its owner's alone.
const dataDirMode = 0o711

// dataDirPath makes --data-dir absolute, or gives the default.
func dataDirPath(dir string) (_ string, err error) {
	if dir == "" {
		dir, err = client.DefaultDataDir()
	}
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return "", fmt.Errorf("%w; give one with --data-dir", err)
	}
	return dir, nil
}

// lockDataDir creates a data folder if need be, and keeps other processes out of it until the returned
// file is closed or this process ends.
func lockDataDir(dir string) (lock *os.File, err error) {
	err = os.MkdirAll(dir, dataDirMode)
	if err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w; choose another with --data-dir", err)
	}

	// A record lock, unlike flock, is never held by a child between its fork and its exec.
	wanted := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &wanted)
	if err == nil {
		return lock, nil
	}
	defer lock.Close()
	if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
		return nil, fmt.Errorf("lock the data folder %s: %w", dir, err)
	}
	holder := "another belay process"
	if unix.FcntlFlock(lock.Fd(), unix.F_GETLK, &wanted) == nil && wanted.Pid > 0 {
		holder += fmt.Sprintf(" (PID %d)", wanted.Pid)
	}
	return nil, fmt.Errorf("the data folder %s is in use by %s; stop that one, "+
		"or give this one its own --data-dir", dir, holder)
}
