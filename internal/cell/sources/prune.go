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
func (s *Cache) KeepPruned(ctx context.Context) {
	s.prune(time.Now())
	for wait.For(ctx, time.Hour) {
		s.prune(time.Now())
	}
}

func (s *Cache) prune(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, digest := range prunable(s.archives, now) {
		if err := os.Remove(s.path(digest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.log.Warn("cannot remove an unused source", "error", err)
			continue
		}
		delete(s.archives, digest)
	}
}

// prunable picks the archives that nobody is using and that are too old, or do not fit beside those used since.
func prunable(archives map[string]*cached, now time.Time) (digests []string) {
	var bytes int64
	for _, digest := range slices.SortedFunc(maps.Keys(archives), func(a, b string) int {
		return archives[b].used.Compare(archives[a].used)
	}) {
		c := archives[digest]
		if c.users == 0 && (bytes+c.bytes > maxBytes || now.Sub(c.used) > maxAge) {
			digests = append(digests, digest)
		} else {
			bytes += c.bytes
		}
	}
	return digests
}
