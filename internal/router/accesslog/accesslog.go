// Package accesslog writes a line of JSON for each request. Adding one never waits: when the queue is full,
// or the file takes no more, lines are dropped and counted.
package accesslog

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/platform/metrics"
)

const (
	queueLength = 16384
	// maxFieldLength bounds what a client can put in a field, and so the queue's memory.
	maxFieldLength = 1024
	// atomicWrite is the most that a pipe takes whole. In an upgrade, two processes write at once.
	atomicWrite = 4096
	// closeTimeout is how long the lines in the queue may hold up the end of the process.
	closeTimeout = 2 * time.Second
	// warnInterval bounds the warnings about dropped lines.
	warnInterval = time.Minute
)

// Entry is a request or a TCP connection that has ended.
type Entry struct {
	// Time is when it ended.
	Time     time.Time
	Duration time.Duration
	// Part is "router", or "proxy" for a cell's.
	Part, Client, Protocol string
	// Port is set for a TCP connection, and the next three for a request.
	Port               int32
	Method, Host, Path string
	App, Instance      string
	// Status is zero if there was no answer.
	Status  int
	Bytes   int64
	Retries int
	Failure string
}

// Log is an open access log.
type Log struct {
	to      io.WriteCloser
	log     *slog.Logger
	queue   chan Entry
	closing chan struct{}
	done    chan struct{}

	written, dropped atomic.Uint64
	// reported is how many dropped lines the last warning knew of.
	reported    uint64
	lastWarning time.Time
}

// New writes to a stream until Close, which closes that too.
func New(to io.WriteCloser, log *slog.Logger) *Log {
	l := &Log{
		to:      to,
		log:     log,
		queue:   make(chan Entry, queueLength),
		closing: make(chan struct{}),
		done:    make(chan struct{}),
	}
	go l.run()
	return l
}

// Add queues a line.
func (l *Log) Add(e Entry) {
	// A path is part of the request's whole first line, which would stay in memory with it.
	for _, text := range []*string{&e.Client, &e.Protocol, &e.Method, &e.Host, &e.Path} {
		*text = strings.Clone((*text)[:min(len(*text), maxFieldLength)])
	}
	select {
	case l.queue <- e:
	default:
		l.dropped.Add(1)
	}
}

// Close writes what is queued, unless the stream is stuck.
func (l *Log) Close() {
	close(l.closing)
	select {
	case <-l.done:
	case <-time.After(closeTimeout):
	}
}

// Collect is a metrics.Source.
func (l *Log) Collect(s *metrics.Scrape) {
	s.Counter("belay_access_log_lines_total", "Lines written to the access log.").Put(float64(l.written.Load()))
	s.Counter("belay_access_log_dropped_lines_total", "Lines that the access log could not take.").
		Put(float64(l.dropped.Load()))
}

func (l *Log) run() {
	defer close(l.done)
	defer l.to.Close()
	var line, batch bytes.Buffer
	encoder := slog.NewJSONHandler(&line, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.LevelKey {
			return slog.Attr{}
		}
		return a
	}})
	for {
		select {
		case e := <-l.queue:
			line.Reset()
			_ = encoder.Handle(context.Background(), e.record()) // A buffer takes anything.
			if batch.Len()+line.Len() > atomicWrite {
				l.flush(&batch)
			}
			batch.Write(line.Bytes())
			if len(l.queue) == 0 {
				l.flush(&batch)
			}
		case <-l.closing:
			if len(l.queue) == 0 {
				return
			}
		}
	}
}

func (l *Log) flush(batch *bytes.Buffer) {
	if batch.Len() == 0 {
		return
	}
	n, err := l.to.Write(batch.Bytes())
	l.written.Add(uint64(bytes.Count(batch.Bytes()[:n], []byte("\n"))))
	dropped := l.dropped.Add(uint64(bytes.Count(batch.Bytes()[n:], []byte("\n"))))
	batch.Reset()
	if dropped == l.reported || time.Since(l.lastWarning) < warnInterval {
		return
	}
	cause := "it is written more slowly than requests come"
	if err != nil {
		cause = err.Error()
	}
	l.log.Warn("the access log has dropped lines", "lines", dropped-l.reported, "error", cause)
	l.reported = dropped
	l.lastWarning = time.Now()
}

func (e Entry) record() slog.Record {
	r := slog.NewRecord(e.Time, slog.LevelInfo, "request", 0)
	r.AddAttrs(slog.String("part", e.Part), slog.String("client", e.Client), slog.String("protocol", e.Protocol))
	if e.Port != 0 {
		r.Message = "connection"
		r.AddAttrs(slog.Int("port", int(e.Port)))
	} else {
		r.AddAttrs(slog.String("method", e.Method), slog.String("host", e.Host), slog.String("path", e.Path),
			slog.Int("status", e.Status))
	}
	r.AddAttrs(
		slog.String("app", e.App), slog.String("instance", e.Instance), slog.Int64("bytes", e.Bytes),
		slog.Float64("duration", float64(e.Duration.Microseconds())/1e6), slog.Int("retries", e.Retries),
	)
	if e.Failure != "" {
		r.AddAttrs(slog.String("failure", e.Failure))
	}
	return r
}
