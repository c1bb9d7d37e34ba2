package sqlstore

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay-run/belay/internal/platform/wait"
)

// This file bounds how long any use of PostgreSQL waits on a connection that has gone silent. A deadline would also
// end work that is only large or slow. So bytes that move count as progress, and when none do, the database is
// asked on a new connection whether it is busy.

const (
	watchEvery = 250 * time.Millisecond
	// After stallAfter of silence the database is asked whether it is busy. It has busyQueryTimeout to answer.
	stallAfter       = 2 * time.Second
	busyQueryTimeout = 3 * time.Second
	// What was sent may sit in buffers on the way. It gets time to leave them at slowRate bytes a second, up to
	// drainLimit.
	slowRate   = 64 << 10
	drainLimit = 30 * time.Second
	// maxSilence ends the wait even for a database that says that it is busy.
	maxSilence = 5 * time.Minute
)

func timeToSend(bytes int64) time.Duration { return time.Duration(bytes/slowRate) * time.Second }

// socket is a connection that shows whether it waits for the database, and whether it gets anywhere.
type socket struct {
	net.Conn
	link   *link
	detach func() bool

	// inUse is set from a write until the connection is back in its pool, where the driver may leave a read pending.
	inUse atomic.Bool
	// blocked counts the reads and writes under way, and transfers those that have ended.
	blocked, transfers atomic.Int64
	// unanswered counts the bytes written since the last read.
	unanswered atomic.Int64

	// These belong to the link's watcher. Silence is counted in its ticks, so a freeze of this process adds none.
	seenTransfers     int64
	silent, explained time.Duration
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.transfer(s.Conn.Read, p)
	s.unanswered.Store(0)
	return n, err
}

// Write goes piece by piece, so that a large one shows its progress.
func (s *socket) Write(p []byte) (written int, _ error) {
	s.inUse.Store(true)
	for piece := range slices.Chunk(p, slowRate) {
		s.unanswered.Add(int64(len(piece)))
		n, err := s.transfer(s.Conn.Write, piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (s *socket) transfer(move func([]byte) (int, error), p []byte) (int, error) {
	s.blocked.Add(1)
	n, err := move(p)
	s.transfers.Add(1)
	s.blocked.Add(-1)
	if errors.Is(err, net.ErrClosed) && s.link.ctx.Err() != nil {
		err = context.Cause(s.link.ctx)
	}
	return n, err
}

func (s *socket) Close() error {
	s.detach()
	s.link.forget(s)
	return s.Conn.Close()
}

// tick counts one more tick of silence, or starts the count again. It reports whether the socket is overdue.
func (s *socket) tick() bool {
	transfers := s.transfers.Load()
	if transfers == s.seenTransfers && s.inUse.Load() && s.blocked.Load() > 0 {
		s.silent += watchEvery
	} else {
		s.seenTransfers, s.silent, s.explained = transfers, 0, 0
	}
	return s.silent >= stallAfter+max(s.explained, min(timeToSend(s.unanswered.Load()), drainLimit))
}

// overdue is a tick for each of the link's sockets.
func (l *link) overdue() (late []*socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for s := range l.sockets {
		if s.tick() {
			late = append(late, s)
		}
	}
	return late
}

// watch ends the link once a socket is overdue while the database is not busy. It returns when the link has ended.
func (l *link) watch() {
	// An answer may have been on its way while the database was asked, so suspects get one more tick.
	var suspects []*socket
	for wait.For(l.ctx, watchEvery) {
		late := l.overdue()
		stalled := func(s *socket) bool { return slices.Contains(suspects, s) || s.silent >= maxSilence }
		if slices.ContainsFunc(late, stalled) {
			l.end(errSilent)
			return
		}
		suspects = late
		if len(late) > 0 && l.databaseBusy() {
			suspects = nil
			for _, s := range late {
				s.explained = s.silent
			}
		}
	}
}

// busyQuery looks for a backend that has been at one of belay's statements for a while, and is not waiting for its
// client. Behind a pooler there is no telling which backend is whose. Another server's only makes this one wait longer.
const busyQuery = `
	SELECT EXISTS (
		SELECT FROM pg_stat_activity
		WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
		AND wait_event_type IS DISTINCT FROM 'Client'
		AND (state = 'disabled' OR query ~* 'belay_|^commit$' AND query_start < now() - interval '1 second'))`

// databaseBusy is also true if the database refuses to say, since it is there at least.
func (l *link) databaseBusy() bool {
	ctx, cancel := context.WithTimeout(l.ctx, busyQueryTimeout)
	defer cancel()
	var working bool
	conn, err := pgx.ConnectConfig(ctx, l.config)
	if err == nil {
		defer conn.Close(ctx)
		err = conn.QueryRow(ctx, busyQuery, pgx.QueryExecModeExec).Scan(&working)
	}
	const tooManyConnections = "53300"
	return working || PermissionDenied(err) || hasCode(err, tooManyConnections)
}
