// Package router carries public traffic to ready instances.
//
// It owns the route table and the connections to instances. Choosing a target and counting a request
// against it are one step against changes to the table, so an instance that a confirmation has
// neither in its table nor among the busy gets nothing more from this process. A request that may have
// reached an instance is sent again only if it is idempotent.
//
// It reaches the server only through package client.
package router

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"

	"github.com/belay-run/belay/internal/client"
)

// Config is what a router needs.
type Config struct {
	Client *client.Client
	// Listener is the public one. Run closes it.
	Listener net.Listener
	Log      *slog.Logger
	// Ready, if set, is called once, when the first table is in use.
	Ready func()
}

// Run routes until ctx ends, then finishes the requests in flight, says goodbye and returns nil.
// Until the first table, requests wait briefly and then get 503. While the servers are away it
// routes by the last table; if they disown it, it stops with an error.
func Run(ctx context.Context, c Config) error {
	return run(ctx, c, defaultLimits())
}

func run(ctx context.Context, c Config, limits limits) error {
	defer c.Listener.Close()
	if c.Log == nil {
		c.Log = slog.Default()
	}
	table := newTable(limits)
	link := &link{id: strings.ToLower(rand.Text()), server: c.Client.Routers, table: table, log: c.Log, loaded: make(chan struct{})}

	// The link outlives ctx: a handover may be waiting for the requests that are still finishing.
	linked, unlink := context.WithCancel(context.WithoutCancel(ctx))
	failed := make(chan error, 3) // One place for each goroutine.
	var running sync.WaitGroup
	front := newFront(table, link.loaded, limits, c.Log)
	running.Go(func() {
		failed <- fmt.Errorf("the router cannot accept connections on %s: %w", c.Listener.Addr(), front.serve(c.Listener))
	})

	err := link.join(ctx, c.Listener.Addr().String())
	if err == nil {
		running.Go(func() { failed <- link.follow(linked) })
		running.Go(func() { failed <- link.confirm(linked) })
	} else if ctx.Err() != nil {
		err = nil // It still says goodbye, since the server may have stored a join whose answer never came.
	}
	for loaded := link.loaded; err == nil && ctx.Err() == nil; {
		select {
		case <-loaded:
			if loaded = nil; c.Ready != nil {
				c.Ready()
			}
		case <-ctx.Done():
		case err = <-failed:
		}
	}

	front.stop()
	unlink()
	running.Wait()
	table.closeConnections()
	if !errors.Is(err, errDisowned) {
		link.leave(ctx)
	}
	return err
}
