package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/belay-run/belay/internal/server/state"
)

var errStore = errors.New("the store is away")

// store is what outlasts a server.
type store struct {
	mu   sync.Mutex
	down bool
	contents
}

type contents struct {
	head   state.Head
	rows   map[state.Key][]byte
	events [][]byte
}

func newStore() *store {
	return &store{contents: contents{head: state.Head{History: "sim"}, rows: map[state.Key][]byte{}}}
}

func (s *store) copy() contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return contents{s.head, maps.Clone(s.rows), slices.Clip(s.events)}
}

func (s *store) replace(c contents) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contents = c
}

func (s *store) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// write stores a batch, unless the store is down or another writer has taken it over.
func (s *store) write(batch state.Batch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down || batch.From != s.head {
		return false
	}
	for _, row := range batch.Rows {
		if row.Value == nil {
			delete(s.rows, row.Key)
		} else {
			s.rows[row.Key] = row.Value
		}
	}
	s.head, s.events = batch.To, append(s.events, batch.Events...)
	return true
}

// session is one server's state.Store. Each commit waits for the world to decide its fate.
type session struct {
	store   *store
	nudge   chan<- struct{}
	commits chan state.Batch
	fates   chan error
	closed  chan struct{}
	// opening takes the commit with which a server starts, which the world itself waits for.
	opening func(state.Batch)
}

func (s *session) wake() {
	select {
	case s.nudge <- struct{}{}:
	default:
	}
}

func (s *session) Take(_ context.Context, each func(state.Row) error) (state.Head, error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if s.store.down {
		return state.Head{}, errStore
	}
	for key, value := range s.store.rows {
		if err := each(state.Row{Key: key, Value: value}); err != nil {
			return state.Head{}, err
		}
	}
	s.store.head.Epoch++
	s.wake()
	return s.store.head, nil
}

func (s *session) Commit(_ context.Context, batch state.Batch) error {
	if s.opening != nil {
		if !s.store.write(batch) {
			return errStore
		}
		s.opening(batch)
		return nil
	}
	select {
	case s.commits <- batch:
		s.wake()
	case <-s.closed:
		return errStore
	}
	select {
	case err := <-s.fates:
		return err
	case <-s.closed:
		return errStore
	}
}

// Events returns short pages, so that watchers have to come back for more.
func (s *session) Events(_ context.Context, after uint64, limit int) ([][]byte, error) {
	const page = 40
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if s.store.down {
		return nil, errStore
	}
	events := s.store.events[min(int(after), len(s.store.events)):]
	return events[:min(len(events), limit, page)], nil
}
