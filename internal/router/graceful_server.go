package router

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/belay-run/belay/internal/platform/wait"
)

// gracefulServer is an HTTP server that tracks its connections, so that it can wait for them to end by themselves.
// Shutdown would close the idle ones, and with them any request that a client is just sending.
type gracefulServer struct {
	server *http.Server
	// proxyServer takes the connections of the trusted proxies, since a server has one idle timeout for all that it
	// serves. It is nil if there are none.
	proxyServer *http.Server
	diverted    trustedProxies

	// conns has each open connection. Its value is true until the connection sends a request.
	conns sync.Map
	// closed receives a value when a connection ends.
	closed chan struct{}
}

func newGracefulServer(server *http.Server) *gracefulServer {
	s := &gracefulServer{server: server, closed: make(chan struct{}, 1)}
	server.ConnState = s.trackConn
	// Shutdown would wait five seconds for a browser's spare connection, and serve nothing on it.
	server.RegisterOnShutdown(func() {
		for conn, unused := range s.conns.Range {
			if unused.(bool) {
				_ = conn.(net.Conn).Close()
			}
		}
	})
	return s
}

func (s *gracefulServer) trackConn(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.conns.Store(conn, true)
	case http.StateActive, http.StateIdle:
		s.conns.CompareAndSwap(conn, true, false)
	case http.StateHijacked, http.StateClosed:
		s.conns.Delete(conn)
		wait.Poke(s.closed)
	}
}

// serve returns once the listener is closed, and each connection that it accepted is tracked.
func (s *gracefulServer) serve(listener net.Listener) error {
	if s.proxyServer == nil {
		return s.server.Serve(listener)
	}
	proxies := newChanListener(netip.Addr{})
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.proxyServer.Serve(proxies) }) // It fails only because it is closed.
	defer serving.Wait()
	defer proxies.close()
	return s.server.Serve(divertingListener{listener, s.diverted, proxies})
}

// divertingListener is a listener that passes the connections of trusted proxies to another listener.
type divertingListener struct {
	net.Listener
	trusted trustedProxies
	to      *chanListener
}

func (l divertingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !l.trusted.has(parseHop(conn.RemoteAddr().String())) {
			return conn, err
		}
		l.to.put(conn)
	}
}

// eachServer calls do for both servers at the same time, and waits for them.
func (s *gracefulServer) eachServer(do func(*http.Server)) {
	var others sync.WaitGroup
	if s.proxyServer != nil {
		others.Go(func() { do(s.proxyServer) })
	}
	do(s.server)
	others.Wait()
}

// awaitEmpty returns once every connection has been closed or upgraded, or ctx ends. Serve must have returned.
func (s *gracefulServer) awaitEmpty(ctx context.Context) {
	for ctx.Err() == nil && !s.empty() {
		wait.On(ctx, s.closed)
	}
}

func (s *gracefulServer) empty() bool {
	for range s.conns.Range {
		return false
	}
	return true
}

// chanListener is a listener for connections that were accepted elsewhere.
type chanListener struct {
	address net.Addr
	conns   chan net.Conn
	closed  context.Context
	close   context.CancelFunc
}

func newChanListener(ip netip.Addr) *chanListener {
	in := &chanListener{address: net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)), conns: make(chan net.Conn)}
	in.closed, in.close = context.WithCancel(context.Background())
	return in
}

func (in *chanListener) put(conn net.Conn) {
	select {
	case in.conns <- conn:
	case <-in.closed.Done():
		_ = conn.Close()
	}
}

func (in *chanListener) Accept() (net.Conn, error) {
	select {
	case conn := <-in.conns:
		return conn, nil
	case <-in.closed.Done():
		return nil, net.ErrClosed
	}
}

func (in *chanListener) Close() error {
	in.close()
	return nil
}

func (in *chanListener) Addr() net.Addr { return in.address }
