// Package durable makes files, and the entries of folders, outlast a power cut.
//
// It imports no other package of belay.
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
	mu    sync.Mutex
	begun time.Time
}

// Sync returns once the entries that the folder had at the call are on the disk. It must always be the same folder.
func (g *Group) Sync(dir string) error {
	asked := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.begun.After(asked) {
		return nil
	}
	begun := time.Now()
	if err := Sync(dir); err != nil {
		return err
	}
	g.begun = begun
	return nil
}
