package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/platform/wait"
)

var (
	// errDisowned says that no handover waits for this process any more, so it must not go on routing.
	errDisowned = errors.New("the cluster no longer accepts this router")
	// errUnknown says that the servers have no record of this process.
	errUnknown = errors.New("the servers do not know this router")
)

// link is this process's conversation with the servers.
type link struct {
	id string
	// arrival is what it says of itself in every join.
	arrival   *apiv1.JoinRouterRequest
	hosts     *secureHosts
	server    apiv1.RouterServiceClient
	table     *table
	listeners *listeners
	health    *Health
	present   presence
	exits     <-chan struct{}
	log       *slog.Logger
	// loaded is closed when the first table is in use.
	loaded chan struct{}
	calls  chan *apiv1.Call
	// heard is the time, by clock, of the server's last message. troubled says that the log last had a warning.
	heard    atomic.Int64
	troubled atomic.Bool

	// applying keeps a table from being confirmed before its ports are open.
	applying sync.Mutex
	forwards map[int32]string

	// joined is the commit that first stored the process, and number that of its last confirmation.
	joined *apiv1.Position
	number uint64
}

// keep joins, follows and confirms until ctx ends or the router is disowned.
func (l *link) keep(ctx context.Context) error {
	if err := client.Retry(ctx, l.warn("the router cannot join yet, and keeps trying"), l.join); err != nil {
		return fmt.Errorf("the router cannot join: %s; check the server's address and this machine's token",
			client.Explain(err))
	}
	loaded := sync.OnceFunc(func() { close(l.loaded) })
	for {
		session, end := context.WithCancelCause(ctx)
		var following sync.WaitGroup
		following.Go(func() { end(l.follow(session, loaded)) })
		end(l.confirm(session))
		following.Wait()
		if err := context.Cause(session); !errors.Is(err, errUnknown) {
			return err
		}

		l.log.Warn("the servers have no record of this router, so it joins again and keeps its routes meanwhile")
		l.table.disown()
		if err := l.rejoin(ctx); err != nil {
			return err
		}
		l.table.announce()
	}
}

// join has the process stored, and the data folder's dead ones removed. It may be repeated.
//
// The server takes it only if it accounts for every other router of the machine. So if this process dies, its
// late join cannot touch one that started afterwards, or be stored beside it.
func (l *link) join(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
	defer cancel()
	request := proto.CloneOf(l.arrival)
	request.Id, request.Joined, request.LastNumber = l.id, l.joined, l.number
	for {
		response, err := l.server.JoinRouter(ctx, request)
		if err != nil {
			return err
		}
		if len(response.GetOthers()) == 0 {
			l.joined = cmp.Or(l.joined, response.GetJoined())
			return nil
		}
		request.Running, request.Dead = nil, nil
		for _, other := range response.GetOthers() {
			if l.present.runs(other) {
				request.Running = append(request.Running, other)
			} else {
				request.Dead = append(request.Dead, other)
			}
		}
	}
}

func (l *link) rejoin(ctx context.Context) error {
	return l.persist(ctx, "the router cannot join again yet, and keeps trying", func(ctx context.Context) error {
		err := l.join(ctx)
		if connect.CodeOf(err) == connect.CodeFailedPrecondition {
			return fmt.Errorf("%w: %s", errDisowned, client.Explain(err))
		}
		return err
	})
}

// follow applies the server's messages until ctx ends or the router is unknown or disowned.
func (l *link) follow(ctx context.Context, loaded func()) error {
	return l.persist(ctx, "the router gets no updates, and keeps the routes that it has",
		func(ctx context.Context) error {
			request := &apiv1.WatchRoutesRequest{Id: l.id, Addresses: vitals.Addresses()}
			err := client.Follow(ctx, l.server.WatchRoutes, request, func(m *apiv1.WatchRoutesResponse) error {
				// This comes first, since applying leads to a confirmation.
				if l.health != nil && m.GetPosition() != nil {
					l.health.load(m.GetDrainedAt())
				}
				l.apply(m)
				l.heard.Store(int64(clock()))
				if m.GetComplete() {
					loaded()
					if l.troubled.Swap(false) {
						l.log.Info("the router has current routes again")
					}
				}
				for _, call := range m.GetCalls() {
					select {
					case l.calls <- call:
					default:
					}
				}
				return nil
			})
			if err == nil {
				return connect.NewError(connect.CodeUnavailable, errors.New("the server ended the stream"))
			}
			return err
		})
}

func (l *link) apply(m *apiv1.WatchRoutesResponse) {
	l.applying.Lock()
	defer l.applying.Unlock()
	l.hosts.apply(m)
	l.table.apply(m)
	if m.GetForwards() != nil {
		l.forwards = m.GetForwards().GetAddresses()
	}
	if m.GetComplete() || m.GetForwards() != nil || len(m.GetApps())+len(m.GetRemovedApps()) > 0 {
		l.listeners.follow(l.forwards)
	}
}

func (l *link) reading() *apiv1.ConfirmRequest {
	l.applying.Lock()
	defer l.applying.Unlock()
	request := l.table.reading()
	request.Unbound = l.listeners.retry()
	return request
}

// confirm reports whenever there is news, and as a heartbeat, until ctx ends or the router is unknown or disowned.
func (l *link) confirm(ctx context.Context) error {
	heartbeat := time.NewTicker(apiv1.Heartbeat)
	defer heartbeat.Stop()
	for {
		select {
		case <-l.table.news:
		case <-heartbeat.C:
		case <-l.exits:
			if err := l.rejoin(ctx); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
		err := l.persist(ctx, "the router cannot confirm its routes, and keeps trying",
			func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
				defer cancel()
				l.number++
				request := l.reading()
				request.Id, request.Number = l.id, l.number
				if l.health != nil {
					request.LeftFor = l.health.leftFor(l.table.limits.balancer, l.log)
				}
				_, err := l.server.Confirm(ctx, request)
				return err
			})
		if err != nil {
			return err
		}
	}
}

// persist is client.Retry, but outlasts every refusal that is not about the router itself: a server in
// trouble is no reason to stop traffic.
func (l *link) persist(ctx context.Context, trouble string, attempt func(context.Context) error) error {
	warned := false
	for {
		err := client.Retry(ctx, l.warn(trouble), attempt)
		switch code := connect.CodeOf(err); {
		case err == nil || ctx.Err() != nil || errors.Is(err, errDisowned):
			return err
		case code == connect.CodeFailedPrecondition:
			return errUnknown
		case code == connect.CodeUnauthenticated:
			return fmt.Errorf("%w: %s; join again with a token from `belay token create --role cell`",
				errDisowned, client.Explain(err))
		case !warned:
			l.warn(trouble)(err)
			warned = true
		}
		if !wait.For(ctx, apiv1.Heartbeat/4) {
			return ctx.Err()
		}
	}
}

// leave must be called only once the process can send no more requests.
func (l *link) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.table.limits.leave)
	defer cancel()
	_, err := l.server.LeaveRouter(ctx, &apiv1.LeaveRouterRequest{Id: l.id, Counts: l.table.reading().GetCounts()})
	if err != nil {
		l.warn("the router could not say goodbye, so handovers may wait for it until it times out")(err)
	}
}

func (l *link) warn(trouble string) func(error) {
	return func(err error) {
		l.troubled.Store(true)
		l.log.Warn(trouble, "error", client.Explain(err))
	}
}
