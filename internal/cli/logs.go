package cli

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "logs APP[/INDEX]",
		Short: "Show an app's output",
		Long: `Show what an app's instances have written to stdout and stderr, ended instances
included. With -f it goes on through deploys, and through a server's restart.`,
		Example:           "  belay logs -f web\n  belay logs web/2 --tail 50 --timestamps",
		Args:              takes("APP"),
		ValidArgsFunction: completeFirst(slotCandidates),
	}
	follow := command.Flags().BoolP("follow", "f", false, "go on with new lines")
	tail := command.Flags().String("tail", "", "start with the last `N` lines (default all that are kept)")
	timestamps := command.Flags().Bool("timestamps", false, "show when each line was written, in UTC")
	return defineWithJSON(command, func(ctx context.Context, s *session, args []string) error {
		app, index, err := parseSlot(args[0])
		if err != nil {
			return err
		}
		query := &apiv1.LogQuery{App: app, Index: index, Follow: *follow}
		if command.Flags().Changed("tail") {
			n, err := parseNumber("line count", *tail, 0, math.MaxInt32)
			if err != nil {
				return err
			}
			query.Tail = &n
		}
		return s.logs(ctx, query, reconnectIf(*follow), func(lines []*apiv1.LogLine) {
			if s.json {
				screen.JSONLines(s.out, mapSlice(lines, func(line *apiv1.LogLine) logJSON { return toLogJSON(app, line) }))
			} else {
				s.out.Print(mapSlice(lines, func(line *apiv1.LogLine) screen.Line {
					return logLine(app, line, *timestamps)
				})...)
			}
		})
	})
}

// logs shows each line that the query picks, once.
func (s *session) logs(ctx context.Context, query *apiv1.LogQuery, how reconnectPolicy, show func([]*apiv1.LogLine)) error {
	cursor := newLogCursor(query, time.Now())
	return stream(ctx, s, rpc.WatchLogs, how, func() *apiv1.WatchLogsRequest {
		return &apiv1.WatchLogsRequest{Query: cursor.open()}
	}, func(message *apiv1.WatchLogsResponse) error {
		if message.GetWarning() != "" {
			s.warn(message.GetWarning())
		}
		show(slices.DeleteFunc(message.GetLines(), cursor.repeats))
		return nil
	})
}

var slotStyles = []screen.Style{screen.Cyan, screen.Magenta, screen.Green, screen.Yellow, screen.Blue}

func logLine(app string, line *apiv1.LogLine, timestamps bool) screen.Line {
	style := slotStyles[uint32(line.GetIndex())%uint32(len(slotStyles))]
	shown := screen.Line{style.Text(slotName(app, line.GetIndex()) + " | "), screen.Output(string(line.GetText()))}
	if timestamps {
		return slices.Insert(shown, 0,
			screen.Dim.Text(line.GetTime().AsTime().Format("2006-01-02T15:04:05.000Z07:00 ")))
	}
	return shown
}

// logOverlap is how far before its newest line a broken stream is taken up. Lines come from several cells,
// so that line may have overtaken older ones.
const logOverlap = 10 * time.Second

// logCursor lets a stream of lines go on after a break, with no gap and no repeat.
type logCursor struct {
	query  *apiv1.LogQuery
	opened bool
	// tailStart is the time up to which --tail left lines out.
	tailStart time.Time
	newest    time.Time
	// By instance: how far it has been shown, and how much of that the open stream is still to repeat.
	shown, toSkip map[string]logPosition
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
	query.Tail, query.Since = nil, timestamppb.New(from)
	return query
}

// repeats reports whether a line has been shown, and otherwise notes that it now is.
func (c *logCursor) repeats(line *apiv1.LogLine) bool {
	id, written := line.GetInstance(), line.GetTime().AsTime()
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
