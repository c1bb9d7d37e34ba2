package router

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/belay-run/belay/internal/platform/wait"
)

// door is an HTTP server that knows its connections, so that it can wait for them to end by themselves.
// Shutdown would close the idle ones, and with them any request that a client is just sending.
type door struct {
	server *http.Server
	// forProxies takes the connections of the trusted proxies, since a server has one idle timeout for all that it
	// serves. It is nil if there are none.
	forProxies *http.Server
	trusted    trustedProxies

	// silent says of each connection whether it has yet to send a request.
	silent sync.Map
	// closed has a value if one has gone since it was last read.
	closed chan struct{}
}

func newDoor(server *http.Server) *door {
	d := &door{server: server, closed: make(chan struct{}, 1)}
	server.ConnState = d.note
	// Shutdown would wait five seconds for a browser's spare connection, and serve nothing on it.
	server.RegisterOnShutdown(func() {
		for conn, silent := range d.silent.Range {
			if silent.(bool) {
				_ = conn.(net.Conn).Close()
			}
		}
	})
	return d
}

func (d *door) note(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		d.silent.Store(conn, true)
	case http.StateActive, http.StateIdle:
		d.silent.CompareAndSwap(conn, true, false)
	case http.StateHijacked, http.StateClosed:
		d.silent.Delete(conn)
		wait.Poke(d.closed)
	}
}

// divert gives the connections of trusted proxies to another server. It must come before serve.
func (d *door) divert(trusted trustedProxies, to *http.Server) {
	to.ConnState = d.note
	d.trusted, d.forProxies = trusted, to
}

// serve returns once the listener is closed, and the door knows each connection that it accepted.
func (d *door) serve(listener net.Listener) error {
	if d.forProxies == nil {
		return d.server.Serve(listener)
	}
	proxies := newInbox(netip.Addr{})
	var serving sync.WaitGroup
	serving.Go(func() { _ = d.forProxies.Serve(proxies) }) // It fails only because it is closed.
	defer serving.Wait()
	defer proxies.close()
	return d.server.Serve(diversion{listener, d.trusted, proxies})
}

// diversion is a listener that puts the connections of trusted proxies into an inbox.
type diversion struct {
	net.Listener
	trusted trustedProxies
	to      *inbox
}

func (d diversion) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil || !d.trusted.has(parseHop(conn.RemoteAddr().String())) {
			return conn, err
		}
		d.to.put(conn)
	}
}

// eachServer calls do for the door's servers at the same time, and waits for them.
func (d *door) eachServer(do func(*http.Server)) {
	var others sync.WaitGroup
	if d.forProxies != nil {
		others.Go(func() { do(d.forProxies) })
	}
	do(d.server)
	others.Wait()
}

// awaitEmpty returns once every connection has been closed or upgraded, or ctx ends. Serve must have returned.
func (d *door) awaitEmpty(ctx context.Context) {
	for ctx.Err() == nil && !d.empty() {
		select {
		case <-d.closed:
		case <-ctx.Done():
		}
	}
}

func (d *door) empty() bool {
	for range d.silent.Range {
		return false
	}
	return true
}
