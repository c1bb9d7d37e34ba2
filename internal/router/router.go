// Package router carries traffic to ready instances: the public's, and as a cell's proxy that between apps.
//
// It owns the route table and the connections to instances. Choosing a target and counting a request
// against it are one step against changes to the table, so an instance that a confirmation has
// neither in its table nor among the busy gets nothing more from this process. A request that may have
// reached an instance is sent again only if it is idempotent.
//
// It reaches the server only through package client.
package router

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/metrics"
	"github.com/belay-run/belay/internal/router/accesslog"
)

// Config is what a router needs.
type Config struct {
	Client *client.Client
	// Dir is the data folder, which the router shares with those before and after it in an upgrade.
	Dir string
	// Listener takes HTTP and TLSListener HTTPS. One of them may be nil. Run closes them.
	Listener, TLSListener net.Listener
	// HTTPSPort is where clients reach TLSListener, or zero for its own port.
	HTTPSPort uint16
	// TrustedProxies are the peers whose forwarding headers are believed, and whose idle connections are kept longer.
	TrustedProxies []netip.Prefix
	// ACMEURL and ACMEEmail are passed on to the leader, which orders the certificates.
	ACMEURL, ACMEEmail string
	// Health may be nil.
	Health *Health
	Log    *slog.Logger
	// Metrics and AccessLog may be nil.
	Metrics   *metrics.Registry
	AccessLog *accesslog.Log
	// Ready, if set, is called once, when the first table is in use.
	Ready func()

	// TakesOver says that another process serves on the same sockets, so this one accepts nothing without a table.
	TakesOver bool
	// Retire is closed when another process has taken over. This one then accepts no more connections, and
	// Run returns nil when its clients have gone, however long that takes.
	Retire <-chan struct{}
	// Exits has a value when another process of the data folder has ended, which may not have said goodbye.
	Exits <-chan struct{}

	// cell is set for a cell's proxy, whose Listener is an inbox.
	cell *CellProxy
}

// Run routes until ctx ends, then finishes the requests in flight, says goodbye and returns nil.
// Until the first table, requests wait briefly and then get 503. While the servers are away, or have lost
// its record, it routes by the last table; if they disown it, it stops with an error.
func Run(ctx context.Context, c Config) error {
	return run(ctx, c, defaultLimits())
}

func run(ctx context.Context, c Config, limits limits) error {
	defer c.closeListeners()
	if c.Log == nil {
		c.Log = slog.Default()
	}
	id, lock := strings.ToLower(rand.Text()), "routers.lock"
	if c.cell != nil {
		lock = "proxies.lock"
	}
	present, err := enter(filepath.Join(c.Dir, lock), id)
	if err != nil {
		return err
	}
	defer present.exit()
	table := newTable(limits)
	table.private = c.cell != nil
	link := &link{
		id:      id,
		arrival: c.arrival(),
		server:  c.Client.Routers,
		table:   table,
		health:  c.Health,
		present: present,
		exits:   c.Exits,
		log:     c.Log,
		loaded:  make(chan struct{}),
		calls:   make(chan *apiv1.Call, callQueue),
	}
	link.heard.Store(int64(clock()))
	front := newFront(table, link.loaded, limits, c.Log)
	front.proxy.health, link.hosts = c.Health, front.proxy.hosts
	front.proxy.httpsPort = uint16(link.arrival.HttpsPort)
	front.trust(c.TrustedProxies)
	front.proxy.access = c.AccessLog
	defer c.Metrics.Add(func(s *metrics.Scrape) { front.proxy.collect(s, link) })()
	ports := newListeners(cmp.Or(c.Listener, c.TLSListener).Addr().(*net.TCPAddr).AddrPort().Addr().Unmap(), front)
	ports.lender, err = openLender(filepath.Join(c.Dir, "listeners"), id, ports.at)
	if err != nil {
		return err
	}
	defer ports.lender.close()
	link.listeners = ports
	if c.cell != nil {
		ports.sniffed, c.cell.listeners = c.Listener.(*inbox), ports
		close(c.cell.running)
	}
	doors := c.publicDoors(front)
	if c.Health != nil {
		doors[c.Health.listener] = c.Health.door(table.announce, c.Log)
	}

	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var accepting, linking sync.WaitGroup
	accept := sync.OnceFunc(func() {
		for listener, door := range doors {
			accepting.Go(func() {
				if err := door.serve(listener); !front.proxy.retiring.Load() {
					fail(fmt.Errorf("the router cannot accept connections on %s: %w", listener.Addr(), err))
				}
			})
		}
	})
	if !c.TakesOver {
		accept()
	}
	// The link outlives ctx: a handover may be waiting for the requests that are still finishing.
	linked, unlink := context.WithCancel(context.WithoutCancel(ctx))
	linking.Go(func() { fail(link.keep(linked)) })
	linking.Go(func() { c.answerCalls(linked, link.calls) })

	if awaitEither(running, link.loaded) {
		accept()
		if c.Ready != nil {
			c.Ready()
		}
	}
	if awaitEither(running, c.Retire) {
		front.proxy.retiring.Store(true)
		ports.close()
		if c.cell != nil {
			ports.awaitEmpty(running) // Any of them may yet turn out to be HTTP.
		}
		for listener := range doors {
			_ = listener.Close() // The socket stays open in the process that has taken over.
		}
		accepting.Wait()
		ports.awaitEmpty(running)
		for _, door := range doors {
			door.awaitEmpty(running)
		}
		front.awaitTunnels(running)
	}
	if ctx.Err() == nil {
		err = context.Cause(running)
	}

	if c.Health != nil {
		_ = doors[c.Health.listener].server.Close()
	}
	ports.close()
	front.stop()
	c.closeListeners() // An inbox that was never served would keep its connections waiting.
	ports.working.Wait()
	unlink()
	accepting.Wait()
	linking.Wait()
	table.closeConnections()
	// Also if it never joined, since the server may have stored a join whose answer did not come.
	if !errors.Is(err, errDisowned) {
		link.leave(ctx)
	}
	return err
}

func (c Config) arrival() *apiv1.JoinRouterRequest {
	a := &apiv1.JoinRouterRequest{
		Version:   buildinfo.Version(),
		Health:    c.Health != nil,
		Proxy:     c.cell != nil,
		AcmeUrl:   c.ACMEURL,
		AcmeEmail: c.ACMEEmail,
	}
	if c.Listener != nil {
		a.Address = c.Listener.Addr().String()
	}
	if c.TLSListener != nil {
		address := c.TLSListener.Addr().(*net.TCPAddr)
		a.HttpsAddress, a.HttpsPort = address.String(), cmp.Or(int32(c.HTTPSPort), int32(address.Port))
	}
	return a
}

// publicDoors leads both listeners to one server, so that they retire and stop as one.
func (c Config) publicDoors(f *front) map[net.Listener]*door {
	doors := map[net.Listener]*door{}
	if c.Listener != nil {
		doors[c.Listener] = f.door
	}
	if c.TLSListener != nil {
		doors[tls.NewListener(c.TLSListener, f.tlsConfig())] = f.door
	}
	return doors
}

func (c Config) closeListeners() {
	for _, listener := range []net.Listener{c.Listener, c.TLSListener} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	if c.Health != nil {
		_ = c.Health.listener.Close()
	}
}

// awaitEither reports whether the channel was closed before ctx ended.
func awaitEither(ctx context.Context, closed <-chan struct{}) bool {
	select {
	case <-closed:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
