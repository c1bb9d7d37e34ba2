package server

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// eventQueue bounds the events that wait for the log, which must not hold up the writer. The rest are only counted.
const eventQueue = 1024

// eventLog repeats the stored events in the server's log, at the level that each deserves.
type eventLog struct {
	log     *slog.Logger
	queue   chan *model.Event
	omitted atomic.Int64
}

func newEventLog(log *slog.Logger) *eventLog {
	return &eventLog{log: log, queue: make(chan *model.Event, eventQueue)}
}

func levelOf(e *model.Event) slog.Level {
	subject, what, _ := strings.Cut(e.Type, ".")
	switch {
	case subject == "certificate" || subject == "store": // Their own packages log more than the event has.
		return slog.LevelDebug
	case what == "lost" || what == "crashed" || what == "failed" || what == "killed":
		return slog.LevelWarn
	case subject == "cell", subject == "router", subject == "secret",
		subject == "token" && e.Actor != nil, subject == "operation" && what != "started":
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}

func (l *eventLog) observe(commit state.Stored) {
	for _, event := range commit.Events {
		if commit.Err != nil || !l.log.Enabled(context.Background(), levelOf(event)) {
			continue
		}
		select {
		case l.queue <- event:
		default:
			l.omitted.Add(1)
		}
	}
}

func (l *eventLog) run(ctx context.Context) {
	for {
		select {
		case e := <-l.queue:
			l.log.LogAttrs(ctx, levelOf(e), e.Type, attrsOf(e)...)
			if len(l.queue) == 0 && l.omitted.Load() > 0 {
				l.log.Warn("events came faster than they could be logged; `belay events` has them all",
					"omitted", l.omitted.Swap(0))
			}
		case <-ctx.Done():
			return
		}
	}
}

func attrsOf(e *model.Event) []slog.Attr {
	attrs := []slog.Attr{slog.Uint64("event", e.Seq)}
	for _, field := range [][2]string{
		{"app", e.App}, {"instance", e.Instance.GetId()}, {"cell", e.Cell}, {"task", e.Task}, {"detail", e.Message},
		{"token", e.Actor.GetToken()},
	} {
		if field[1] != "" {
			attrs = append(attrs, slog.String(field[0], field[1]))
		}
	}
	if e.Instance != nil {
		attrs = append(attrs, slog.Int("index", int(e.Instance.Index)))
	}
	if e.Operation != 0 {
		attrs = append(attrs, slog.Uint64("operation", e.Operation))
	}
	return attrs
}
