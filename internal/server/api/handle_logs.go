package api

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	maxTail = 10_000
	// redialPause is how often a follower tries again for a cell that it has lost.
	redialPause = time.Second
)

// logReader gathers an app's output from the cells that may have some.
type logReader struct {
	relay *relay
	query *apiv1.LogQuery
	out   chan *apiv1.WatchLogsResponse
	group sync.WaitGroup
}

// logSource is one cell's output.
type logSource struct {
	cell string
	// call is nil while the cell cannot be reached.
	call *call
	// lines have been received and not yet passed on.
	lines    []*apiv1.LogLine
	caughtUp bool
	// since is where a new call should go on from.
	since *timestamppb.Timestamp
}

func (s *service) WatchLogs(
	ctx context.Context, r *apiv1.WatchLogsRequest, stream *connect.ServerStream[apiv1.WatchLogsResponse],
) error {
	snapshot := s.writer.Snapshot()
	query := r.GetQuery()
	if query.GetTail() < 0 || query.GetTail() > maxTail {
		return refusal.Invalid("a tail has from 0 to %d lines; leave it out for all that are kept", maxTail)
	}
	if query.GetTask() != "" {
		return s.watchTaskLogs(ctx, query, stream)
	}
	if err := checkLogQuery(snapshot, query); err != nil {
		return err
	}
	query.AppId = snapshot.App(query.App).Id
	began := timestamppb.Now()
	if query.Since != nil && query.Tail == nil {
		began = query.Since // A follower resumes after a failover, when the cells have yet to call the new leader.
	}
	reader := &logReader{relay: s.relay, query: query, out: make(chan *apiv1.WatchLogsResponse)}
	ctx, end := context.WithCancelCause(ctx)
	defer reader.group.Wait()
	defer end(nil)

	cells := logCells(snapshot, query)
	first := slices.Sorted(maps.Keys(cells))
	caughtUp := make(chan struct{})
	reader.group.Go(func() {
		sources := reader.sendHistory(ctx, first, began)
		close(caughtUp)
		if !query.Follow {
			end(errDone)
			return
		}
		for _, source := range sources {
			reader.group.Go(func() { reader.follow(ctx, source) })
		}
	})

	return watch(ctx, s.writer.Feed(), apiv1.Heartbeat, stream, reader.out,
		func(_ *state.Snapshot, update state.Update) error {
			if !query.Follow {
				return nil
			}
			if app := update.Snapshot.App(query.App); app == nil || app.Id != query.AppId {
				return refusal.NotFound("%s has been deleted", query.App)
			}
			for cell := range logCells(update.Snapshot, query) {
				if cells[cell] {
					continue
				}
				cells[cell] = true
				reader.group.Go(func() {
					<-caughtUp
					reader.follow(ctx, &logSource{cell: cell, since: began})
				})
			}
			return nil
		})
}

func checkLogQuery(s *state.Snapshot, query *apiv1.LogQuery) error {
	app, err := lookup.App(s, query.GetApp())
	if err != nil {
		return err
	}
	if query.Index != nil && s.Slot(app.Name, *query.Index) == nil {
		_, err = lookup.Slot(s, app, *query.Index)
	}
	return err
}

func logCells(s *state.Snapshot, query *apiv1.LogQuery) map[string]bool {
	cells := map[string]bool{}
	for slot := range s.Slots(query.App) {
		if query.Index != nil && *query.Index != slot.Index {
			continue
		}
		for _, cell := range slot.RecentCells {
			cells[cell] = true
		}
		for _, instance := range slot.Instances() {
			cells[instance.Cell] = true
		}
	}
	maps.DeleteFunc(cells, func(name string, _ bool) bool { return s.Cell(name) == nil })
	return cells
}

func (r *logReader) send(ctx context.Context, message *apiv1.WatchLogsResponse) {
	select {
	case r.out <- message:
	case <-ctx.Done():
	}
}

func (r *logReader) warn(ctx context.Context, cause error) {
	r.send(ctx, &apiv1.WatchLogsResponse{Warning: fmt.Sprintf("some output may be missing: %v", cause)})
}

func (r *logReader) dial(ctx context.Context, source *logSource, query *apiv1.LogQuery) (err error) {
	source.call, err = r.relay.dial(ctx, cellLine(source.cell), &apiv1.Call{Kind: &apiv1.Call_Logs{Logs: query}})
	return err
}

// receive takes the source's next batch. It returns false, having said why, once there will be no more.
func (r *logReader) receive(ctx context.Context, source *logSource) bool {
	if source.call == nil {
		return false
	}
	message, open := <-source.call.from
	if !open {
		if err := source.call.err; err != nil {
			r.warn(ctx, err)
		}
		source.call = nil
		return false
	}
	batch := message.GetLogs()
	source.lines = batch.GetLines()
	source.caughtUp = source.caughtUp || batch.GetCaughtUp()
	if n := len(source.lines); n > 0 {
		source.since = source.lines[n-1].Time
	}
	return true
}

// follow passes on one cell's new lines until ctx ends, and calls again when the line breaks.
func (r *logReader) follow(ctx context.Context, source *logSource) {
	redial := time.NewTicker(redialPause)
	defer redial.Stop()
	for {
		if source.call == nil {
			query := proto.CloneOf(r.query)
			query.Tail = nil
			query.Since = source.since
			_ = r.dial(ctx, source, query) // The loss was reported when it happened.
		}
		for r.receive(ctx, source) {
			r.send(ctx, &apiv1.WatchLogsResponse{Lines: source.lines})
		}
		select {
		case <-redial.C:
		case <-ctx.Done():
			return
		}
	}
}
