package server

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/server/auth"
)

// leader is the way to whoever leads, which may be this server.
type leader struct {
	// ctx ends when it no longer does, and with it every call that went this way.
	ctx        context.Context
	issuer     *auth.Issuer
	api, bbs   leaderHandler
	adminToken func(ctx context.Context, last string) (string, error)
}

// leaderHandler answers a call. It returns false, having touched nothing, if the call must go to the next leader.
type leaderHandler func(http.ResponseWriter, *http.Request) bool

func (l *leader) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// dispatcher hands each call to the leader of the moment, and holds it through an election.
type dispatcher struct {
	mu      sync.Mutex
	leader  *leader
	changed chan struct{}
}

func newDispatcher() *dispatcher { return &dispatcher{changed: make(chan struct{})} }

func (d *dispatcher) set(l *leader) {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.changed)
	d.leader = l
	d.changed = make(chan struct{})
}

// now returns the leader, or nil, and a channel that is closed when there is another.
func (d *dispatcher) now() (*leader, <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.leader == nil || d.leader.ctx.Err() != nil {
		return nil, d.changed
	}
	return d.leader, d.changed
}

// await returns the leader, once there is one other than except.
func (d *dispatcher) await(ctx context.Context, except *leader) (*leader, error) {
	for {
		l, changed := d.now()
		if l != nil && l != except {
			return l, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (d *dispatcher) api() http.Handler {
	return d.handler(func(l *leader) leaderHandler { return l.api })
}

func (d *dispatcher) bbs() http.Handler {
	return d.handler(func(l *leader) leaderHandler { return l.bbs })
}

func (d *dispatcher) handler(handlerOf func(*leader) leaderHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		try := func(l *leader) bool {
			ctx, cancel := l.bind(r.Context())
			defer cancel()
			return handlerOf(l)(w, r.WithContext(ctx))
		}
		l, _ := d.now()
		if l != nil && try(l) {
			return
		}
		deadline, cancel := context.WithTimeout(r.Context(), electionTimeout)
		defer cancel()
		for {
			var err error
			l, err = d.await(deadline, l)
			if err != nil {
				w.Header().Set(apiv1.UntouchedHeader, "1")
				unavailable(w, r, "this server can reach no leader, so nothing was changed; "+
					"is the database up, and can the servers reach each other?")
				return
			}
			if try(l) {
				return
			}
		}
	})
}

// unavailable answers in the API's own form if the caller speaks it, and with a 503 in any case if not.
func unavailable(w http.ResponseWriter, r *http.Request, message string) {
	// If it fails, the caller has gone.
	_ = connect.NewErrorWriter().Write(w, r, connect.NewError(connect.CodeUnavailable, errors.New(message)))
}
