package cell

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// An instance needs its archive only until it has its own copy. The cache spares its successors the fetch.
const (
	sourceCacheBytes = 4 << 30
	sourceCacheAge   = 7 * 24 * time.Hour
)

// tidy removes unused archives until ctx ends.
func (s *sources) tidy(ctx context.Context) {
	tick := time.NewTicker(time.Hour)
	defer tick.Stop()
	for {
		s.trim(time.Now())
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

func (s *sources) trim(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, digest := range surplus(s.archives, now) {
		if err := os.Remove(s.path(digest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.log.Warn("cannot remove an unused source", "error", err)
			continue
		}
		delete(s.archives, digest)
	}
}

// surplus picks the archives that nobody is using and that are too old, or do not fit beside those used since.
func surplus(archives map[string]*cached, now time.Time) (digests []string) {
	var bytes int64
	for _, digest := range slices.SortedFunc(maps.Keys(archives), func(a, b string) int {
		return archives[b].used.Compare(archives[a].used)
	}) {
		c := archives[digest]
		if c.users == 0 && (bytes+c.bytes > sourceCacheBytes || now.Sub(c.used) > sourceCacheAge) {
			digests = append(digests, digest)
		} else {
			bytes += c.bytes
		}
	}
	return digests
}
