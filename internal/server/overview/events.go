package overview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/state"
)

// searchedEvents is how many of the newest events FindEvents looks at.
const searchedEvents = 10_000

// recentEvents is the end of the log, which can itself be read only forwards.
type recentEvents struct {
	term string
	// events is only ever appended to, so a copy of the slice may be read without the lock.
	events  []*model.Event
	through uint64
}

// eventsAfter is state.Writer.Events, but goes on from the oldest that is kept if the log has moved past the cursor.
func (o *Service) eventsAfter(
	ctx context.Context, s *state.Snapshot, cursor uint64,
) (events []*model.Event, skipped bool, err error) {
	events, err = o.writer.Events(ctx, s, &cursor)
	if _, gap := errors.AsType[*state.GapError](err); gap {
		events, err = o.writer.Events(ctx, s, nil)
		return events, true, err
	}
	return events, false, err
}

func (o *Service) recentEvents(ctx context.Context) ([]*model.Event, error) {
	r, unlock := o.events.lock()
	defer unlock()
	s := o.writer.Snapshot()
	if first := max(s.Head.EventSeq, searchedEvents) - searchedEvents; r.term != s.Term() || r.through < first {
		*r = recentEvents{term: s.Term(), through: first}
	}
	for r.through < s.Head.EventSeq {
		events, _, err := o.eventsAfter(ctx, s, r.through)
		if err != nil || len(events) == 0 {
			return r.events, err
		}
		r.events = append(r.events, events...)
		r.through = events[len(events)-1].Seq
		r.events = r.events[max(0, len(r.events)-searchedEvents):]
	}
	return r.events, nil
}

// FindEvents lists a page of the recent events, newest first.
func (o *Service) FindEvents(ctx context.Context, r *apiv1.FindEventsRequest) (*apiv1.FindEventsResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	events, err := o.recentEvents(ctx)
	if err != nil {
		return nil, err
	}
	shown := views.AppFilter(o.tokenOf(ctx), r.App)
	response := new(apiv1.FindEventsResponse)
	for _, e := range slices.Backward(events) {
		texts := func() []string {
			subject := e.App
			if e.Instance != nil {
				subject = fmt.Sprintf("%s/%d", e.App, e.Instance.Index)
			}
			return []string{e.Type, e.Message, subject, e.Cell, e.Task, e.Instance.GetId(), e.Actor.GetName()}
		}
		if (r.Before == 0 || e.Seq < r.Before) && shown(e.App) && matches(r.Cell, e.Cell) && page.include(texts) {
			response.Events = append(response.Events, views.Event(e))
		}
	}
	response.Total = page.total
	return response, nil
}
