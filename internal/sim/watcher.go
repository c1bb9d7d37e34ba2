package sim

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// watcher follows the event log from server to server by its cursor.
type watcher struct {
	term   string
	cursor uint64
	last   *model.Event
}

// watch holds that the watcher gets each event once, in order, as it was stored, or is told that it cannot.
func (w *world) watch() {
	if w.server == nil {
		return
	}
	if w.stale() {
		w.server.writer.Check(w.server.ctx)
		w.runServer()
		return
	}
	s, seen := w.server.published, &w.watcher
	switch {
	case seen.term == s.Term():
	case seen.term == "" || s.FollowsEvent(seen.term, seen.cursor):
		if stored := w.ledger.events; seen.last != nil &&
			(seen.cursor > uint64(len(stored)) || !proto.Equal(seen.last, stored[seen.cursor-1])) {
			w.broken(LossIsNoticed, "a watcher goes on after event %d, which the store has lost", seen.cursor)
		}
	case w.losses.count == 0:
		w.broken(Acknowledged, "a watcher must resync, though no commit has been lost")
	default:
		w.say("watcher", "resyncs")
		seen.cursor, seen.last = s.Head.EventSeq, nil
	}
	seen.term = s.Term()
	events, err := w.server.writer.Events(w.server.ctx, w.server.published, new(w.watcher.cursor))
	if err != nil {
		if gap, ok := errors.AsType[*state.GapError](err); ok {
			w.broken(Acknowledged, "a watcher must resync, though no event has been dropped: %v", gap)
		}
		return
	}
	for _, event := range events {
		next := w.watcher.cursor
		if next >= uint64(len(w.ledger.events)) || !proto.Equal(event, w.ledger.events[next]) {
			w.broken(Acknowledged, "after event %d a watcher gets event %d: %s", next, event.Seq, event.Type)
		}
		w.watcher.cursor++
		w.watcher.last = event
	}
}
