package bbs

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	// stallTimeout is how long a subscriber may take to accept one buffer of events.
	stallTimeout = 10 * time.Second
	streamBuffer = 16 << 10
	// cachedCommits is how many commits apart subscribers can be and still share the work of deriving events.
	cachedCommits = 128
)

var errBehind = errors.New("the commits since its last event are no longer known")

// eventCache holds the encoded events of recent commits. Whoever needs a topic first derives it.
type eventCache struct {
	mu     sync.Mutex
	recent [cachedCommits]*commitEvents
}

type commitEvents struct {
	commit *state.Commit
	topics [topicCount]struct {
		once   sync.Once
		events []event
		err    error
	}
}

func (f *eventCache) events(t topic, c *transition) ([]event, error) {
	f.mu.Lock()
	place := &f.recent[c.commit.Seq%cachedCommits]
	d := *place
	if d == nil || d.commit != c.commit {
		// A slow subscriber must not push out what the others are about to need.
		d = &commitEvents{commit: c.commit}
		if *place == nil || (*place).commit.Seq <= c.commit.Seq {
			*place = d
		}
	}
	f.mu.Unlock()

	derived := &d.topics[t]
	derived.once.Do(func() { derived.events, derived.err = c.events(t) })
	return derived.events, derived.err
}

func (h *handler) stream(topics ...topic) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		filter := &diego.EventsByCellId{}
		// As in Diego, a task stream has no filter, and a bad one on the others is answered with status 500.
		ofTasks := topics[0] == tasksV0 || topics[0] == tasksV3
		if err := decode(w, r, filter); err != nil && !ofTasks {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		// A client that has the headers goes on to list, and must miss nothing from then on.
		from := h.writer.Snapshot()
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		w.Header().Set("Cache-Control", "no-cache, no-store, must-revalidate")

		s := &subscriber{topics: topics, cell: filter.CellId, response: w, connection: http.NewResponseController(w)}
		if err := h.follow(r.Context(), s, from); err != nil && r.Context().Err() == nil {
			h.log.Warn("dropped a subscriber to the BBS API's events", "address", r.RemoteAddr, "error", err)
		} else {
			s.extendDeadline() // The stream's last bytes are still to be written.
		}
	}
}

func (h *handler) follow(ctx context.Context, s *subscriber, last *state.Snapshot) error {
	out := bufio.NewWriterSize(s, streamBuffer)
	if _, err := s.Write(nil); err != nil { // This sends the headers.
		return err
	}
	for {
		update := h.writer.Since(last)
		if update.Resync {
			s.extendDeadline()
			return errBehind
		}
		c := &transition{before: view{snapshot: last}, after: view{snapshot: last}}
		for _, commit := range update.Commits {
			c.advance(commit)
			for _, t := range s.topics {
				events, err := h.eventCache.events(t, c)
				if err != nil {
					return err
				}
				s.send(out, events)
			}
			if err := errors.Join(s.err, ctx.Err()); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
		last = update.Snapshot
		select {
		case <-ctx.Done():
			return nil
		case <-update.Outdated:
		}
	}
}

type subscriber struct {
	topics []topic
	cell   string

	response   http.ResponseWriter
	connection *http.ResponseController
	sent       int64
	err        error
}

func (s *subscriber) send(out *bufio.Writer, events []event) {
	for _, e := range events {
		if s.err != nil || !e.concerns(s.cell) {
			continue
		}
		id := strconv.AppendInt(append(out.AvailableBuffer(), "id: "...), s.sent, 10)
		_, s.err = out.Write(append(id, '\n'))
		if s.err == nil {
			_, s.err = out.Write(e.text)
		}
		s.sent++
	}
}

func (s *subscriber) extendDeadline() {
	//nolint:errcheck // A broken connection fails the next write.
	s.connection.SetWriteDeadline(time.Now().Add(stallTimeout))
}

// Write sends bytes at once. The deadline is lifted afterwards, since a quiet stream has not stalled.
func (s *subscriber) Write(p []byte) (int, error) {
	s.extendDeadline()
	n, err := s.response.Write(p)
	if err == nil {
		err = s.connection.Flush()
	}
	if err == nil {
		s.connection.SetWriteDeadline(time.Time{}) //nolint:errcheck // As in extendDeadline.
	}
	return n, err
}
