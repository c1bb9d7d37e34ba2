package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// lock opens a file and locks it until it is closed. It returns nil if another process is in the way.
func lock(path string, how int) *os.File {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	must(err)
	err = syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		must(file.Close())
		return nil
	}
	must(err)
	return file
}

// openVolume takes the volume for this process alone, and adds it to the instances that have run there.
func (s self) openVolume() (held *os.File, boots []string) {
	if os.Getenv("BELAY_VOLUME") == "" {
		log.Fatal("BELAY_VOLUME is not set")
	}
	path := filepath.Join(os.Getenv("BELAY_VOLUME"), "boots")
	held = lock(path, syscall.LOCK_EX)
	if held == nil {
		s.fault("its volume has another user")
		log.Fatal("the volume is locked")
	}
	_, err := held.WriteString(s.instance + "\n")
	must(err)
	data, err := os.ReadFile(path)
	must(err)
	return held, strings.Fields(string(data))
}

// lockHooks takes the lock that any of an app's hooks holds while one of its processes lives. So even the end
// of a hook that is killed can be told.
func (s self) lockHooks(how int) *os.File { return lock(filepath.Join(s.dir, "hooks."+s.app), how) }

func (s self) checkNoHookRuns(what string) {
	if held := s.lockHooks(syscall.LOCK_SH); held == nil {
		s.fault(what + " while a hook ran")
	} else {
		must(held.Close())
	}
}
