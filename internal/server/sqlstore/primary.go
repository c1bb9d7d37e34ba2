package sqlstore

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/singleflight"
)

// This file finds the host that takes writes, among those that a URL names.

// headStart is how long the preferred host has before the others are tried too.
const headStart = 500 * time.Millisecond

// locator sends all of a process's connections to one host, so that its lease and its commits are in the same
// database.
type locator struct {
	// config is the URL's.
	config   *pgx.ConnConfig
	ctx      context.Context
	stop     context.CancelFunc
	watchers sync.WaitGroup

	searches singleflight.Group
	// current is nil until a host has been found.
	current atomic.Pointer[link]
}

func newLocator(config *pgx.ConnConfig) *locator {
	l := &locator{config: config}
	l.ctx, l.stop = context.WithCancel(context.Background())
	return l
}

// configure points a connection that is about to be made at the primary.
func (l *locator) configure(_ context.Context, config *pgx.ConnConfig) error {
	_, err, _ := l.searches.Do("", func() (any, error) { return nil, l.locate() })
	if err == nil {
		l.current.Load().configure(config)
	}
	return err
}

// locate keeps the current link if nothing speaks against it, or if its host is still the primary.
func (l *locator) locate() error {
	last := l.current.Load()
	if last != nil && last.ctx.Err() == nil && !last.refused.Swap(false) {
		return nil
	}
	hosts, unresolved := resolve(l.ctx, l.config)
	if last != nil {
		// After a failover the URL's first host may come back as a stale primary.
		i := slices.IndexFunc(hosts, func(h host) bool { return h.address == last.address })
		if i > 0 {
			hosts[0], hosts[i] = hosts[i], hosts[0]
		}
	}
	found, err := firstWritable(l.ctx, hosts)
	if found == nil {
		if last != nil {
			last.refused.Store(true)
		}
		return errors.Join(err, unresolved)
	}
	if last != nil {
		if last.ctx.Err() == nil && last.address == found.address {
			return nil
		}
		last.end(errMoved)
	}
	next := newLink(l.ctx, *found)
	l.watchers.Go(next.watch)
	l.current.Store(next)
	return nil
}

// host is one address of the database, with the settings that lead there and nowhere else.
type host struct {
	address string
	config  *pgx.ConnConfig
}

// routesOf lists the driver's ways to connect. A host has two if TLS is optional.
func routesOf(config *pgx.ConnConfig) []*pgconn.FallbackConfig {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	return append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)
}

// hostsOf splits a URL's settings into those for each host that it names, in its order.
func hostsOf(config *pgx.ConnConfig) []*pgx.ConnConfig {
	var all []*pgx.ConnConfig
	for _, route := range routesOf(config) {
		i := slices.IndexFunc(all, func(c *pgx.ConnConfig) bool { return c.Host == route.Host && c.Port == route.Port })
		if i >= 0 {
			all[i].Fallbacks = append(all[i].Fallbacks, route)
			continue
		}
		one := config.Copy()
		one.Host = route.Host
		one.Port = route.Port
		one.TLSConfig = route.TLSConfig
		one.Fallbacks = nil
		all = append(all, one)
	}
	return all
}

// resolve returns the addresses of the hosts whose names resolve, and the errors of the others.
func resolve(ctx context.Context, config *pgx.ConnConfig) (hosts []host, failures error) {
	for _, named := range hostsOf(config) {
		ips, err := lookUp(ctx, named)
		failures = errors.Join(failures, err)
		for _, ip := range ips {
			one := named.Copy()
			one.LookupFunc = func(context.Context, string) ([]string, error) { return []string{ip}, nil }
			_, address := pgconn.NetworkAddress(ip, one.Port)
			hosts = append(hosts, host{address, one})
		}
	}
	return hosts, failures
}

func lookUp(ctx context.Context, config *pgx.ConnConfig) ([]string, error) {
	if strings.HasPrefix(config.Host, "/") {
		return []string{config.Host}, nil // A socket's folder.
	}
	ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
	defer cancel()
	return net.DefaultResolver.LookupHost(ctx, config.Host)
}

// firstWritable tries the hosts side by side, so that one that has gone silent delays no other.
func firstWritable(ctx context.Context, hosts []host) (*host, error) {
	var tries sync.WaitGroup
	defer tries.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	preferredOnly, tryOthers := context.WithTimeout(ctx, headStart)
	defer tryOthers()

	type outcome struct {
		host *host
		err  error
	}
	outcomes := make(chan outcome, len(hosts))
	for i := range hosts {
		tries.Go(func() {
			if i > 0 {
				<-preferredOnly.Done()
			}
			outcomes <- outcome{&hosts[i], hosts[i].try(ctx)}
		})
	}
	var failures error
	for range hosts {
		o := <-outcomes
		if o.err == nil {
			return o.host, nil
		}
		failures = errors.Join(failures, o.err)
		tryOthers()
	}
	return nil, failures
}

// try connects once. If a pooler answers, it has the host's connections keep no prepared statement, since each
// transaction may get another backend. That costs planning each statement anew, which direct connections are spared.
func (h *host) try(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, h.config.ConnectTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, h.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var backend uint32
	if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&backend); err != nil {
		return err
	}
	// A pooler makes up the PID with which it greets a client.
	if backend != conn.PgConn().PID() {
		h.config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return nil
}
