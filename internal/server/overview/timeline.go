package overview

import (
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/operations"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	keptFolds = 16
	// eventsPerCall bounds the time that one call spends reading the log.
	eventsPerCall = 25_000
)

// timelines has the folds of the operations that were last asked about, so that each event is read once.
// They come from the stored log, and so outlast a failover.
type timelines struct {
	term string
	// recent has the one that was used last at its end.
	recent []uint64
	folds  map[uint64]*fold
}

func (t *timelines) of(s *state.Snapshot, op *model.Operation) *fold {
	if t.term != s.Term() {
		*t = timelines{term: s.Term(), folds: map[uint64]*fold{}}
	}
	t.recent = append(slices.DeleteFunc(t.recent, func(id uint64) bool { return id == op.Id }), op.Id)
	if len(t.recent) > keptFolds {
		delete(t.folds, t.recent[0])
		t.recent = t.recent[1:]
	}
	if t.folds[op.Id] == nil {
		t.folds[op.Id] = newFold(op)
	}
	return t.folds[op.Id]
}

func (o *Service) GetTimeline(ctx context.Context, r *apiv1.GetTimelineRequest) (*apiv1.GetTimelineResponse, error) {
	page, err := newPager(r.Page)
	if err != nil {
		return nil, err
	}
	all, release := o.timelines.take()
	defer release()
	s, token := o.writer.Snapshot(), o.tokenOf(ctx)
	op := s.Operation(r.Operation)
	if op == nil || !auth.Reaches(token, op.App) {
		return nil, fail(connect.CodeNotFound,
			fmt.Sprintf("there is no operation %d, or it is no longer kept", r.Operation))
	}
	f := all.of(s, op)
	for limit := f.through + eventsPerCall; !f.done() && f.through < min(limit, s.Head.EventSeq); {
		events, skipped, err := o.eventsAfter(ctx, s, f.through)
		if err != nil {
			return nil, err
		}
		f.take(op, events, skipped)
		if len(events) == 0 {
			f.through, f.partial = s.Head.EventSeq, true // A restore keeps no events.
		}
	}

	length := f.length(op, time.Now())
	response := &apiv1.GetTimelineResponse{
		Operation: views.Operation(op),
		Length:    length,
		Serving:   f.serving(length),
		Traffic:   trafficView(op, o.control.Operations.Traffic(op)),
		Partial:   f.partial,
		Behind:    !f.done() && f.through < s.Head.EventSeq,
	}
	for _, h := range f.order {
		if auth.Reaches(token, h.app) && page.takes(h.texts) {
			response.Handovers = append(response.Handovers, h.view())
		}
	}
	for _, e := range f.notes {
		if auth.Reaches(token, e.App) {
			response.Notes = append(response.Notes, views.Event(e))
		}
	}
	response.Total = page.total
	return response, nil
}

func (h *handover) texts() []string {
	texts := []string{fmt.Sprintf("%s/%d", h.app, h.index)}
	for _, l := range h.lanes {
		texts = append(texts, l.id, l.cell, l.phase().String()[len("PHASE_"):])
		if l.crash != "" {
			texts = append(texts, "crashed", l.crash)
		}
	}
	return texts
}

func (h *handover) view() *apiv1.Handover {
	view := &apiv1.Handover{App: h.app, Index: h.index}
	for _, l := range h.lanes {
		lane := &apiv1.Lane{Instance: l.id, Cell: l.cell, Revision: l.revision, Old: l.old, Crash: l.crash}
		for _, s := range l.steps {
			lane.Steps = append(lane.Steps, &apiv1.Step{Phase: s.phase, At: s.at})
		}
		view.Lanes = append(view.Lanes, lane)
	}
	return view
}

func trafficView(op *model.Operation, t operations.Traffic) *apiv1.Traffic {
	return &apiv1.Traffic{
		Span:     t.Span.Seconds(),
		Served:   t.Served,
		Failed:   t.Failed,
		From:     t.From.Seconds(),
		Through:  t.Through.Seconds(),
		Lost:     t.Lost,
		Unrouted: !op.Routed,
	}
}
