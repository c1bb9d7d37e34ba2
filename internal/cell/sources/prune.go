package sources

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

// An instance needs its archive only until it has its own copy. The cache saves later instances the download.
const (
	maxBytes = 4 << 30
	maxAge   = 7 * 24 * time.Hour
)

// KeepPruned removes unused archives until ctx ends.
func (c *Cache) KeepPruned(ctx context.Context) {
	c.prune(time.Now())
	for wait.For(ctx, time.Hour) {
		c.prune(time.Now())
	}
}

func (c *Cache) prune(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, digest := range prunable(c.archives, now) {
		if err := os.Remove(c.path(digest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.log.Warn("cannot remove an unused source", "error", err)
			continue
		}
		delete(c.archives, digest)
	}
}

// prunable picks the archives that nobody is using and that are too old, or do not fit beside those used since.
func prunable(archives map[string]*cached, now time.Time) (digests []string) {
	var bytes int64
	for _, digest := range slices.SortedFunc(maps.Keys(archives), func(a, b string) int {
		return archives[b].used.Compare(archives[a].used)
	}) {
		entry := archives[digest]
		if entry.users == 0 && (bytes+entry.bytes > maxBytes || now.Sub(entry.used) > maxAge) {
			digests = append(digests, digest)
		} else {
			bytes += entry.bytes
		}
	}
	return digests
}
