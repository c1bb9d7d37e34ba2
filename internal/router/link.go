package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/buildinfo"
	"github.com/belay-run/belay/internal/client"
)

// errDisowned says that no handover waits for this process any more, so it must not go on routing.
var errDisowned = errors.New("the cluster no longer accepts this router")

// link is this process's conversation with the servers.
type link struct {
	id     string
	server apiv1.RouterServiceClient
	table  *table
	log    *slog.Logger
	// loaded is closed when the first table is in use.
	loaded chan struct{}
}

func (l *link) join(ctx context.Context, address string) error {
	request := &apiv1.JoinRouterRequest{Id: l.id, Address: address, Version: buildinfo.Version()}
	err := client.Retry(ctx, l.warn("the router cannot join yet, and keeps trying"), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
		defer cancel()
		_, err := l.server.JoinRouter(ctx, request)
		return err
	})
	if err != nil {
		return fmt.Errorf("the router cannot join: %s; check the server's address and this machine's token", client.Explain(err))
	}
	return nil
}

// follow applies the server's messages until ctx ends or the router is disowned.
func (l *link) follow(ctx context.Context) error {
	loaded := sync.OnceFunc(func() { close(l.loaded) })
	return l.persist(ctx, "the router gets no updates, and keeps the routes that it has", func(ctx context.Context) error {
		err := client.Follow(ctx, l.server.WatchRoutes, &apiv1.WatchRoutesRequest{Id: l.id}, func(m *apiv1.WatchRoutesResponse) error {
			l.table.apply(m)
			if m.GetComplete() {
				loaded()
			}
			return nil
		})
		if err == nil {
			return connect.NewError(connect.CodeUnavailable, errors.New("the server ended the stream"))
		}
		return err
	})
}

// confirm reports whenever there is news, and as a heartbeat, until ctx ends or the router is disowned.
func (l *link) confirm(ctx context.Context) error {
	heartbeat := time.NewTicker(apiv1.Heartbeat)
	defer heartbeat.Stop()
	var number uint64
	for {
		select {
		case <-l.table.news:
		case <-heartbeat.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		err := l.persist(ctx, "the router cannot confirm its routes, and keeps trying", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
			defer cancel()
			number++
			request := l.table.reading()
			request.Id, request.Number = l.id, number
			_, err := l.server.Confirm(ctx, request)
			return err
		})
		if err != nil {
			return err
		}
	}
}

// persist is client.Retry, but outlasts every refusal that does not disown the router: a server in
// trouble is no reason to stop traffic.
func (l *link) persist(ctx context.Context, trouble string, attempt func(context.Context) error) error {
	warned := false
	for {
		err := client.Retry(ctx, l.warn(trouble), attempt)
		switch code := connect.CodeOf(err); {
		case err == nil || ctx.Err() != nil:
			return err
		case code == connect.CodeFailedPrecondition:
			return fmt.Errorf("%w: %s; start it again, so that it joins anew", errDisowned, client.Explain(err))
		case code == connect.CodeUnauthenticated:
			return fmt.Errorf("%w: %s; join again with a token from `belay token create --role cell`", errDisowned, client.Explain(err))
		case !warned:
			l.warn(trouble)(err)
			warned = true
		}
		select {
		case <-time.After(apiv1.Heartbeat / 4):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// leave must be called only once the process can send no more requests.
func (l *link) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.table.limits.leave)
	defer cancel()
	if _, err := l.server.LeaveRouter(ctx, &apiv1.LeaveRouterRequest{Id: l.id, Counts: l.table.reading().GetCounts()}); err != nil {
		l.warn("the router could not say goodbye, so handovers may wait for it until it times out")(err)
	}
}

func (l *link) warn(trouble string) func(error) {
	return func(err error) { l.log.Warn(trouble, "cause", client.Explain(err)) }
}
