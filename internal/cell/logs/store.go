package logs

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Limits bound a Store.
type Limits struct {
	// A log has at most Segments files of at most SegmentSize bytes.
	SegmentSize int64
	Segments    int
	// TotalSize bounds all logs together, but for the segments that are being written.
	TotalSize int64
	// A log is kept for EndedAge after its end, if it is among the last of its slot. Beyond Ended in all, the owner
	// that has most loses its oldest.
	EndedAge            time.Duration
	EndedPerSlot, Ended int
}

// DefaultLimits are those of a cell.
func DefaultLimits() Limits {
	return Limits{
		SegmentSize:  1 << 20,
		Segments:     10,
		TotalSize:    1 << 30,
		EndedAge:     24 * time.Hour,
		EndedPerSlot: 5,
		Ended:        10_000,
	}
}

// Store writes the logs in one folder.
type Store struct {
	dir    string
	limits Limits

	mu   sync.Mutex
	logs map[Source]*usage
}

// usage is a log's share of the disk.
type usage struct {
	source Source
	// owner is its mark, or empty.
	owner string
	// closed holds the segments that are no longer written, oldest first, and size is their sum.
	closed []segment
	size   int64
	ended  time.Time
}

type segment struct {
	number int
	size   int64
}

// OpenStore takes stock of a folder. Its logs count as ended, unless they are resumed before any Prune.
func OpenStore(dir string, limits Limits) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	sources, err := listSources(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, limits: limits, logs: map[Source]*usage{}}
	for _, source := range sources {
		info, err := os.Stat(s.path(source))
		if err != nil {
			return nil, err
		}
		u := &usage{source: source, ended: info.ModTime(), owner: ownerOf(s.path(source))}
		for _, number := range listSegments(s.path(source)) {
			if info, err := os.Stat(segmentPath(s.path(source), number)); err == nil {
				u.add(segment{number, info.Size()})
			}
		}
		s.logs[source] = u
	}
	return s, nil
}

func (s *Store) path(source Source) string { return filepath.Join(s.dir, source.Name()) }

func (u *usage) add(closed segment) {
	u.closed = append(u.closed, closed)
	u.size += closed.size
}

// Has reports whether there is a log of this source.
func (s *Store) Has(source Source) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs[source] != nil
}

// Log begins or resumes a log. It cannot fail: output that cannot be written is dropped.
func (s *Store) Log(source Source) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := cmp.Or(s.logs[source], &usage{source: source})
	s.logs[source] = u
	u.ended = time.Time{}
	l := &Log{store: s, source: source}
	if len(u.closed) > 0 {
		// The last segment may end in half a line, so it is not continued.
		l.segment.number = u.closed[len(u.closed)-1].number + 1
		s.trim(u, s.limits.Segments-1)
	}
	_ = os.Mkdir(s.path(source), 0o700)
	return l
}

// rotated records a full segment, and makes room for the next.
func (s *Store) rotated(source Source, full segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[source].add(full)
	s.trim(s.logs[source], s.limits.Segments-1)
	s.shrink()
}

func (s *Store) ended(source Source, last segment) {
	now := time.Now()
	_ = os.Chtimes(s.path(source), now, now) // For the next OpenStore.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[source].add(last)
	s.logs[source].ended = now
}

// Prune removes the logs that are beyond the limits at this time.
func (s *Store) Prune(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, perSlot, perOwner := 0, map[Source]int{}, map[string][]*usage{}
	for _, u := range slices.Backward(s.endedLogs()) {
		slot := Source{App: u.source.App, Index: u.source.Index}
		if perSlot[slot] == s.limits.EndedPerSlot || now.Sub(u.ended) > s.limits.EndedAge {
			s.remove(u)
			continue
		}
		kept++
		perSlot[slot]++
		owner := cmp.Or(u.owner, u.source.App)
		perOwner[owner] = append(perOwner[owner], u)
	}
	for shares := slices.Collect(maps.Values(perOwner)); kept > s.limits.Ended; kept-- {
		s.remove(takeOldestOfLargest(shares))
	}
	s.shrink()
}

// takeOldestOfLargest takes a log out of some shares, each of which has its newest first. So a frequent job pushes
// out only its own.
func takeOldestOfLargest(shares [][]*usage) *usage {
	oldest := func(i int) *usage { return shares[i][len(shares[i])-1] }
	largest := 0
	for i, share := range shares {
		more := len(share) - len(shares[largest])
		if more > 0 || more == 0 && len(share) > 0 && oldest(i).ended.Before(oldest(largest).ended) {
			largest = i
		}
	}
	taken := oldest(largest)
	shares[largest] = shares[largest][:len(shares[largest])-1]
	return taken
}

// endedLogs are in the order of their ends.
func (s *Store) endedLogs() []*usage {
	ended := slices.DeleteFunc(slices.Collect(maps.Values(s.logs)), func(u *usage) bool { return u.ended.IsZero() })
	slices.SortFunc(ended, func(a, b *usage) int { return a.ended.Compare(b.ended) })
	return ended
}

// shrink takes from the largest log, so that a talkative app does not wipe out the last words of a quiet one.
func (s *Store) shrink() {
	for {
		var total int64
		var largest *usage
		for _, u := range s.logs {
			total += u.size
			if largest == nil || u.size > largest.size {
				largest = u
			}
		}
		if total <= s.limits.TotalSize {
			return
		}
		s.trim(largest, len(largest.closed)-1)
		if len(largest.closed) == 0 && !largest.ended.IsZero() {
			s.remove(largest)
		}
	}
}

func (s *Store) trim(u *usage, keep int) {
	for len(u.closed) > keep {
		_ = os.Remove(segmentPath(s.path(u.source), u.closed[0].number))
		u.size -= u.closed[0].size
		u.closed = u.closed[1:]
	}
}

func (s *Store) remove(u *usage) {
	_ = os.RemoveAll(s.path(u.source))
	delete(s.logs, u.source)
}

// ownerLink is a link in a log whose target is the owner, since a link is written whole or not at all.
const ownerLink = "owner"

// SetOwner says whose log this is, since a deleted app's name may pass to a new app. A log that could not be
// marked is read as anyone's.
func (l *Log) SetOwner(owner string) {
	if owner != "" {
		_ = os.Symlink(owner, filepath.Join(l.store.path(l.source), ownerLink))
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.store.logs[l.source].owner = owner
}

func ownerOf(log string) string {
	marked, _ := os.Readlink(filepath.Join(log, ownerLink))
	return marked
}
