package state

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// KeptEvents is how many of the newest events the log keeps.
const KeptEvents = 100_000

const eventPage = 500

// GapError says that the log cannot go on from a cursor without skipping or repeating events.
type GapError struct {
	Cursor uint64
	// The log holds the events from Oldest to Newest.
	Oldest, Newest uint64
}

func (e *GapError) Error() string {
	if e.Cursor > e.Newest {
		return fmt.Sprintf("event %d has not happened here; the newest is %d", e.Cursor, e.Newest)
	}
	return fmt.Sprintf("the events after %d are no longer all kept; the oldest is %d", e.Cursor, e.Oldest)
}

// Events returns the next few events after the cursor, up to the snapshot's last. With a nil cursor they
// start with the oldest that is kept.
func (w *Writer) Events(ctx context.Context, at *Snapshot, cursor *uint64) ([]*model.Event, error) {
	newest := at.Head.EventSeq
	var after uint64
	if cursor != nil {
		after = *cursor
	}
	if after > newest {
		return nil, &GapError{Cursor: after, Newest: newest}
	}
	if after == newest {
		return nil, nil
	}

	values, err := w.store.Events(ctx, after, eventPage)
	if err != nil {
		return nil, &UnavailableError{Cause: err}
	}
	if len(values) == 0 && at.TermHasEvents() {
		select {
		case w.rewound <- at.Term():
		default:
		}
		return nil, &UnavailableError{Cause: ErrRewound}
	}
	if len(values) == 0 && cursor != nil {
		return nil, &GapError{Cursor: after, Oldest: newest + 1, Newest: newest}
	}
	var events []*model.Event
	for i, value := range values {
		event := new(model.Event)
		if err := proto.Unmarshal(value, event); err != nil {
			return nil, fmt.Errorf("an event after %d is damaged: %w", after, err)
		}
		if i == 0 && cursor != nil && event.Seq != after+1 {
			return nil, &GapError{Cursor: after, Oldest: event.Seq, Newest: newest}
		}
		// The store may be a commit ahead of what is published.
		if event.Seq > newest {
			break
		}
		//mutant:drop-events
		events = append(events, event)
	}
	return events, nil
}
