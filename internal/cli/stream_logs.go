package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
)

// streamLogs shows each line that the query selects, exactly once.
func (s *session) streamLogs(
	ctx context.Context, query *apiv1.LogQuery, policy reconnectPolicy, show func([]*apiv1.LogLine),
) error {
	cursor := newLogCursor(query, time.Now())
	request := func() *apiv1.WatchLogsRequest { return &apiv1.WatchLogsRequest{Query: cursor.open()} }
	return stream(ctx, s, rpc.WatchLogs, policy, request, func(message *apiv1.WatchLogsResponse) error {
		if message.GetWarning() != "" {
			s.warn(message.GetWarning())
		}
		show(slices.DeleteFunc(message.GetLines(), cursor.repeats))
		return nil
	})
}

// logOverlap is how far before its newest line a broken stream resumes. Lines come from several cells,
// so that line may have overtaken older ones.
const logOverlap = 10 * time.Second

// logCursor lets a stream of lines go on after a break, with no gap and no repeat.
type logCursor struct {
	query  *apiv1.LogQuery
	opened bool
	// tailStart is the time up to which --tail left lines out.
	tailStart time.Time
	newest    time.Time
	// shown has, for each instance, how far its output has been shown.
	shown map[string]logPosition
	// toSkip has, for each instance, how much of that the open stream has yet to repeat.
	toSkip map[string]logPosition
}

// logPosition is a place in one instance's output, where several lines may have one time.
type logPosition struct {
	time  time.Time
	lines int
}

func newLogCursor(query *apiv1.LogQuery, now time.Time) *logCursor {
	c := &logCursor{query: query, shown: make(map[string]logPosition)}
	if query.Tail != nil && query.GetTail() == 0 {
		c.tailStart = now
	}
	return c
}

// open gives the query for the next stream.
func (c *logCursor) open() *apiv1.LogQuery {
	first := !c.opened
	c.opened = true
	if first || c.tailStart.IsZero() && c.newest.IsZero() {
		return c.query
	}
	from := c.tailStart
	if back := c.newest.Add(-logOverlap); back.After(from) {
		from = back
	}
	c.toSkip = maps.Clone(c.shown)
	query := proto.CloneOf(c.query)
	query.Tail = nil
	query.Since = timestamppb.New(from)
	return query
}

// repeats reports whether a line has been shown, and otherwise notes that it now is.
func (c *logCursor) repeats(line *apiv1.LogLine) bool {
	id := line.GetInstance()
	written := line.GetTime().AsTime()
	if toSkip, ok := c.toSkip[id]; ok {
		if written.Before(toSkip.time) {
			return true
		}
		if written.Equal(toSkip.time) && toSkip.lines > 0 {
			c.toSkip[id] = logPosition{time: toSkip.time, lines: toSkip.lines - 1}
			return true
		}
		delete(c.toSkip, id)
	}
	if c.query.Tail != nil && c.newest.IsZero() && (c.tailStart.IsZero() || written.Before(c.tailStart)) {
		c.tailStart = written
	}
	if written.After(c.newest) {
		c.newest = written
	}
	mark, known := c.shown[id]
	if !known {
		maps.DeleteFunc(c.shown, func(_ string, old logPosition) bool { return c.newest.Sub(old.time) > logOverlap })
	}
	if !written.Equal(mark.time) {
		mark = logPosition{time: written}
	}
	mark.lines++
	c.shown[id] = mark
	return false
}
