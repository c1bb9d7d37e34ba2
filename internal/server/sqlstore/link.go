package sqlstore

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// closeGrace is how long a socket outlasts its link, so that the driver can cancel the statement that it gave up.
const closeGrace = 500 * time.Millisecond

// Why a link ends.
var (
	errSilent   = errors.New("the connection to the database has gone silent")
	errReadOnly = errors.New("the database has turned read-only")
	errMoved    = errors.New("another host has become the database's primary")
)

// link is the connections of every pool to one host. They are closed together: when one has failed, the others most
// likely have too, and finding that out for each in turn would take too long.
type link struct {
	host
	ctx context.Context
	end context.CancelCauseFunc
	// refused says that a new connection has failed, so another host may be the primary.
	refused atomic.Bool

	mu      sync.Mutex
	sockets map[*socket]bool
}

func newLink(ctx context.Context, to host) *link {
	l := &link{host: to, sockets: map[*socket]bool{}}
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
}

// configure makes a new connection one of the link's.
func (l *link) configure(config *pgx.ConnConfig) {
	*config = *l.config.Copy()
	config.DialFunc = l.dial
	config.Tracer = tracer{l}
}

// afterEnd calls f once the link has ended and the grace has passed. Stop calls that off, unless the link has ended.
func (l *link) afterEnd(f func()) (stop func() bool) {
	return context.AfterFunc(l.ctx, func() { time.AfterFunc(closeGrace, f) })
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, l.config.ConnectTimeout)
	defer cancel()
	defer l.afterEnd(cancel)()
	conn, err := l.config.DialFunc(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn, link: l, detach: l.afterEnd(func() { _ = conn.Close() })}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sockets[s] = true
	return s, nil
}

func (l *link) forget(s *socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sockets, s)
}

func socketOf(conn *pgx.Conn) *socket {
	raw := conn.PgConn().Conn()
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn()
	}
	return raw.(*socket)
}

// linkAlive keeps a pool from handing out a connection whose link has ended.
func linkAlive(_ context.Context, conn *pgx.Conn) (bool, error) {
	return socketOf(conn).link.ctx.Err() == nil, nil
}

// tracer tells a link what becomes of its connections. A pool's own has no link, and hears only of releases.
type tracer struct{ link *link }

func (tracer) TraceConnectStart(ctx context.Context, _ pgx.TraceConnectStartData) context.Context {
	return ctx
}

func (t tracer) TraceConnectEnd(_ context.Context, data pgx.TraceConnectEndData) {
	if data.Err != nil {
		t.link.refused.Store(true)
	}
}

func (tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (t tracer) TraceQueryEnd(_ context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	const readOnlyTransaction = "25006"
	if hasCode(data.Err, readOnlyTransaction) {
		t.link.end(errReadOnly)
	}
}

func (tracer) TraceRelease(_ *pgxpool.Pool, data pgxpool.TraceReleaseData) {
	socketOf(data.Conn).inUse.Store(false)
}

func hasCode(err error, code string) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.Code == code
}
