package api

import (
	"context"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
)

const logBatchBytes = 256 << 10

// sendHistory sends the lines that the cells have already, merged by time, and returns their sources.
// Beyond the tail that was asked for, it holds only one batch of each cell.
func (r *logReader) sendHistory(ctx context.Context, cells []string, began *timestamppb.Timestamp) []*logSource {
	sources := make([]*logSource, len(cells))
	var dials sync.WaitGroup
	for i, cell := range cells {
		sources[i] = &logSource{cell: cell, since: began}
		dials.Go(func() {
			if err := r.dial(ctx, sources[i], r.query); err != nil {
				r.warn(ctx, err)
			}
		})
	}
	dials.Wait()

	var batch []*apiv1.LogLine
	size := 0
	add := func(line *apiv1.LogLine) {
		const overhead = 64
		batch = append(batch, line)
		size += overhead + len(line.Text)
		if size >= logBatchBytes {
			r.send(ctx, &apiv1.WatchLogsResponse{Lines: batch})
			batch, size = nil, 0
		}
	}

	var tail []*apiv1.LogLine
	for line := r.takeOldest(ctx, sources); line != nil; line = r.takeOldest(ctx, sources) {
		if r.query.Tail == nil {
			add(line)
			continue
		}
		tail = append(tail, line)
		tail = tail[max(0, len(tail)-int(*r.query.Tail)):]
	}
	for _, line := range tail {
		add(line)
	}
	r.send(ctx, &apiv1.WatchLogsResponse{Lines: batch})
	return sources
}

// takeOldest takes the oldest line that any source has left from before the call, or returns nil.
func (r *logReader) takeOldest(ctx context.Context, sources []*logSource) *apiv1.LogLine {
	var first *logSource
	for _, source := range sources {
		for len(source.lines) == 0 && !source.caughtUp {
			if !r.receive(ctx, source) {
				break
			}
		}
		if len(source.lines) > 0 &&
			(first == nil || source.lines[0].Time.AsTime().Before(first.lines[0].Time.AsTime())) {
			first = source
		}
	}
	if first == nil {
		return nil
	}
	line := first.lines[0]
	first.lines = first.lines[1:]
	return line
}
