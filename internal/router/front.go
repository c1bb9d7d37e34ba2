package router

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// errStopping is why a request that outlasted the router's stop was cancelled.
var errStopping = errors.New("the router stopped before the request ended")

// front is the public server, of both HTTP and HTTPS, and the order in which it stops.
type front struct {
	*door
	proxy *proxy
	// loaded is closed once there is a table.
	loaded <-chan struct{}
	// Each request holds open for reading. stop takes it for good.
	open           sync.RWMutex
	requests       context.Context
	cancelRequests context.CancelCauseFunc
	closeTunnels   context.CancelFunc
}

func newFront(table *table, loaded <-chan struct{}, limits limits, logger *slog.Logger) *front {
	requests, cancelRequests := context.WithCancelCause(context.Background())
	tunnels, closeTunnels := context.WithCancel(context.Background())
	f := &front{
		proxy: &proxy{
			table:   table,
			limits:  limits,
			faults:  &faultLog{log: logger},
			h2c:     newH2CTransport(),
			hosts:   newSecureHosts(logger),
			tunnels: tunnels,
		},
		loaded:         loaded,
		requests:       requests,
		cancelRequests: cancelRequests,
		closeTunnels:   closeTunnels,
	}
	f.door = newDoor(f.newServer(limits.clientIdle))
	return f
}

func (f *front) newServer(idle time.Duration) *http.Server {
	server := &http.Server{
		Handler:           f,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: f.proxy.limits.head,
		IdleTimeout:       idle,
		MaxHeaderBytes:    requestHeadBytes,
		// With equal windows, one upload that waits would stall every stream of its connection.
		HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerStream: 512 << 10, MaxReceiveBufferPerConnection: 3 << 20},
		ErrorLog:    log.New(f.proxy.faults, "", 0),
		BaseContext: func(net.Listener) context.Context { return f.requests },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

// trust believes these proxies' forwarding headers, and keeps their idle connections for longer.
func (f *front) trust(proxies trustedProxies) {
	f.proxy.trusted = proxies
	if len(proxies) > 0 {
		f.divert(proxies, f.newServer(f.proxy.limits.proxyIdle))
	}
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !f.open.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer f.open.RUnlock()
	if health := f.proxy.health; health != nil {
		health.beginRequest()
		defer health.endRequest()
	}
	x := f.proxy.newExchange(w, r)
	if !f.awaitTable() {
		x.grpc = isGRPC(r.Header)
		x.refuse(noTable)
		x.record()
		return
	}
	x.serve()
}

// awaitTable rides out an ordinary start. If the servers are away, a load balancer had better move on.
func (f *front) awaitTable() bool {
	select {
	case <-f.loaded:
		return true
	default:
	}
	select {
	case <-f.loaded:
		return true
	case <-time.After(f.proxy.limits.firstTable):
		return false
	}
}

// awaitTunnels is for when only upgraded connections are left. It closes them if ctx ends.
func (f *front) awaitTunnels(ctx context.Context) {
	if ctx.Err() != nil {
		return // Other requests may be left too, and stop sees to them.
	}
	defer context.AfterFunc(ctx, f.closeTunnels)()
	f.open.Lock()
	defer f.open.Unlock()
}

// stop returns once no request is in flight and none can begin.
func (f *front) stop() {
	f.closeTunnels()
	ctx, cancel := context.WithTimeout(context.Background(), f.proxy.limits.drain)
	defer cancel()
	f.eachServer(func(s *http.Server) { _ = s.Shutdown(ctx) }) // Whatever it leaves is ended next.
	f.cancelRequests(errStopping)
	f.eachServer(func(s *http.Server) { _ = s.Close() })
	f.open.Lock()
}
