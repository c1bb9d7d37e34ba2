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

// frontend accepts HTTP and HTTPS requests, and stops without cutting them short.
type frontend struct {
	*gracefulServer
	*proxy
	// loaded is closed once there is a table.
	loaded <-chan struct{}
	// open is read-locked by each request. stop locks it for good.
	open           sync.RWMutex
	requests       context.Context
	cancelRequests context.CancelCauseFunc
	closeTunnels   context.CancelFunc
}

func newFrontend(table *table, loaded <-chan struct{}, limits limits, logger *slog.Logger) *frontend {
	f := &frontend{
		proxy: &proxy{
			table:    table,
			limits:   limits,
			errorLog: &errorLog{log: logger},
			h2c:      newH2CTransport(),
			certs:    newCertStore(logger),
		},
		loaded: loaded,
	}
	f.requests, f.cancelRequests = context.WithCancelCause(context.Background())
	f.tunnels, f.closeTunnels = context.WithCancel(context.Background())
	f.gracefulServer = newGracefulServer(f.newServer(limits.clientIdle))
	return f
}

func (f *frontend) newServer(idle time.Duration) *http.Server {
	server := &http.Server{
		Handler:           f,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: f.limits.headerTimeout,
		IdleTimeout:       idle,
		MaxHeaderBytes:    requestHeadBytes,
		// With equal windows, one upload that waits would stall every stream of its connection.
		HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerStream: 512 << 10, MaxReceiveBufferPerConnection: 3 << 20},
		ErrorLog:    log.New(f.errorLog, "", 0),
		BaseContext: func(net.Listener) context.Context { return f.requests },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

// trust believes these proxies' forwarding headers, and keeps their idle connections for longer. It must come before
// serve.
func (f *frontend) trust(proxies trustedProxies) {
	f.trusted = proxies
	if len(proxies) > 0 {
		f.proxyServer = f.newServer(f.limits.proxyIdle)
		f.proxyServer.ConnState = f.trackConn
		f.diverted = proxies
	}
}

func (f *frontend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !f.open.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer f.open.RUnlock()
	if f.health != nil {
		f.health.beginRequest()
		defer f.health.endRequest()
	}
	x := f.newExchange(w, r)
	x.grpc = isGRPC(r.Header)
	if !f.awaitTable() {
		x.reply(noTable)
		x.record()
		return
	}
	x.serve()
}

// awaitTable waits as long as an ordinary start takes. If the servers are away, a quick 503 lets a load balancer
// move on.
func (f *frontend) awaitTable() bool {
	select {
	case <-f.loaded:
		return true
	default:
	}
	select {
	case <-f.loaded:
		return true
	case <-time.After(f.limits.firstTable):
		return false
	}
}

// awaitTunnels waits for the upgraded connections, once only those are left. It closes them if ctx ends.
func (f *frontend) awaitTunnels(ctx context.Context) {
	if ctx.Err() != nil {
		return // Other requests may be left too, and stop ends them.
	}
	defer context.AfterFunc(ctx, f.closeTunnels)()
	f.open.Lock()
	defer f.open.Unlock()
}

// stop returns once no request is in flight and none can begin.
func (f *frontend) stop() {
	f.closeTunnels()
	ctx, cancel := context.WithTimeout(context.Background(), f.limits.drain)
	defer cancel()
	f.eachServer(func(s *http.Server) { _ = s.Shutdown(ctx) }) // Whatever it leaves is ended next.
	f.cancelRequests(errStopping)
	f.eachServer(func(s *http.Server) { _ = s.Close() })
	f.open.Lock()
}
