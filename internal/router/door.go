package router

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/belay-run/belay/internal/wait"
)

// door is an HTTP server that knows its connections, so that it can wait for them to end by themselves.
// Shutdown would close the idle ones, and with them any request that a client is just sending.
type door struct {
	server *http.Server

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

func (d *door) serve(listener net.Listener) error { return d.server.Serve(listener) }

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
