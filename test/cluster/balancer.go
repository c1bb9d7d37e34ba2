package cluster

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

// checkEvery is how often a balancer asks each machine.
const checkEvery = 300 * time.Millisecond

// Balancer is an outside load balancer. It spreads requests over the machines that pass its checks, and never
// repeats one. As a Daemon it has only a name and an HTTP address, for loads.
type Balancer struct {
	*Daemon
	members []*member
	turn    atomic.Int64
	// Stubborn has it go on checking, and ignore the answers.
	Stubborn atomic.Bool
}

type member struct {
	name, http, ready string
	in                atomic.Bool
}

var healthLine = regexp.MustCompile(`health +(\S+)`)

// ReadyURL is where a daemon with --health answers checks.
func (d *Daemon) ReadyURL() string {
	d.c.t.Helper()
	d.Says("/ready")
	return healthLine.FindStringSubmatch(d.Stdout())[1]
}

// Check returns the status of a health check, or 0 if there was no answer.
func Check(ctx context.Context, url string) int {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// Balancer starts one that leaves a machine after so many failed checks in a row, and returns once it has them all.
func (c *Cluster) Balancer(failures int, machines ...*Daemon) *Balancer {
	c.t.Helper()
	listener, err := net.Listen("tcp", c.NewIP()+":0")
	c.must(err)
	b := &Balancer{Daemon: &Daemon{Command: &Command{c: c}, Name: "the balancer", HTTP: listener.Addr().String()}}
	var running sync.WaitGroup
	for _, d := range machines {
		m := &member{name: d.Name, http: d.HTTP, ready: d.ReadyURL()}
		b.members = append(b.members, m)
		running.Go(func() { b.watch(c.t.Context(), m, failures) })
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 16}
	server := &http.Server{
		Handler: &httputil.ReverseProxy{Rewrite: b.choose, Transport: transport, ErrorLog: log.New(io.Discard, "", 0)},
	}
	running.Go(func() { _ = server.Serve(listener) })
	c.closers = append(c.closers, func() {
		_ = server.Close()
		transport.CloseIdleConnections()
		running.Wait()
	})
	for _, d := range machines {
		b.AwaitSending(d)
	}
	return b
}

func (b *Balancer) watch(ctx context.Context, m *member, failures int) {
	for failed := 0; ctx.Err() == nil; receive(ctx, time.After(checkEvery)) {
		if Check(ctx, m.ready) == http.StatusOK {
			failed = 0
			m.in.Store(true)
		} else {
			failed++
			if failed >= failures && !b.Stubborn.Load() {
				m.in.Store(false)
			}
		}
	}
}

// choose leaves a request without a host, which fails it, if no machine is in.
func (b *Balancer) choose(r *httputil.ProxyRequest) {
	first := int(b.turn.Add(1))
	for i := range b.members {
		if m := b.members[(first+i)%len(b.members)]; m.in.Load() {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", m.http
			return
		}
	}
}

// Sending reports whether a machine gets requests.
func (b *Balancer) Sending(to *Daemon) bool {
	for _, m := range b.members {
		if m.name == to.Name {
			return m.in.Load()
		}
	}
	return false
}

// AwaitSending waits until it does.
func (b *Balancer) AwaitSending(to *Daemon) {
	b.c.t.Helper()
	b.c.Await(func() error {
		if !b.Sending(to) {
			return fmt.Errorf("the balancer sends nothing to %s", to.Name)
		}
		return nil
	})
}
