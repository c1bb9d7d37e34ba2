// Package durable makes files, and the entries of folders, outlast a power cut.
package durable

import (
	"errors"
	"os"
	"sync"
	"time"
)

// Sync returns once a file's content, or a folder's entries, are on the disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Group lets callers that arrive together share one sync of a folder.
type Group struct {
	mu        sync.Mutex
	lastStart time.Time
}

// Sync returns once the entries that the folder had at the call are on the disk. It must always be the same folder.
func (g *Group) Sync(dir string) error {
	called := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lastStart.After(called) {
		return nil
	}
	start := time.Now()
	if err := Sync(dir); err != nil {
		return err
	}
	g.lastStart = start
	return nil
}
