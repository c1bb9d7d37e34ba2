package router

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

// acceptPause follows an accept that failed. Nothing announces that a descriptor has come free.
const acceptPause = 50 * time.Millisecond

// listeners are those that open and close with the table: one for each TCP route, and each member endpoint.
type listeners struct {
	ip       netip.Addr
	frontend *frontend
	// sniffed takes the connections that speak HTTP. It is nil in a public router.
	sniffed      *chanListener
	socketSharer *socketSharer
	// goroutines counts the goroutines that accept, and those of their connections.
	goroutines sync.WaitGroup

	mu     sync.Mutex
	closed bool
	open   map[int32]*net.TCPListener
	// unbound says why a port that is wanted is not open.
	unbound  map[int32]string
	forwards map[int32]string
	// changed is closed and replaced when open or unbound may have changed.
	changed chan struct{}
}

func newListeners(ip netip.Addr, f *frontend) *listeners {
	return &listeners{
		ip:       ip,
		frontend: f,
		open:     map[int32]*net.TCPListener{},
		unbound:  map[int32]string{},
		changed:  make(chan struct{}),
	}
}

// reconcile makes the listeners match the table. Only the goroutine that applies messages may call it.
func (ls *listeners) reconcile(forwards map[int32]string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.closed {
		return
	}
	ls.forwards = forwards
	wanted := map[int32]bool{}
	for port := range ls.frontend.table.routes.ports {
		wanted[port] = true
	}
	for port := range forwards {
		wanted[port] = true
	}
	for port, listener := range ls.open {
		if !wanted[port] {
			_ = listener.Close()
			delete(ls.open, port)
		}
	}
	maps.DeleteFunc(ls.unbound, func(port int32, _ string) bool { return !wanted[port] })
	for port := range wanted {
		if ls.open[port] == nil {
			ls.bind(port)
		}
	}
	close(ls.changed)
	ls.changed = make(chan struct{})
}

// retryUnbound tries the ports again that could not be opened, and says why they still cannot.
func (ls *listeners) retryUnbound() map[int32]string {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for port := range ls.unbound {
		ls.bind(port)
	}
	return maps.Clone(ls.unbound)
}

func (ls *listeners) bind(port int32) {
	address := netip.AddrPortFrom(ls.ip, uint16(port))
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if errors.Is(err, syscall.EADDRINUSE) {
		if shared := ls.socketSharer.requestSocket(address); shared != nil {
			listener = shared
			err = nil
		}
	}
	if err != nil {
		if ls.unbound[port] == "" {
			ls.frontend.errorLog.log.Warn("cannot listen, and keeps trying", "address", address, "error", err)
		}
		ls.unbound[port] = describeListenError(err)
		return
	}
	delete(ls.unbound, port)
	ls.open[port] = listener
	ls.goroutines.Go(func() { ls.accept(port, listener) })
}

func describeListenError(err error) string {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return "another program has that port"
	case errors.Is(err, os.ErrPermission):
		return "a port below 1024 needs root or CAP_NET_BIND_SERVICE"
	default:
		return err.Error()
	}
}

// listenerAt returns the listener that another process of the data folder asks for, or nil.
func (ls *listeners) listenerAt(address netip.AddrPort) *net.TCPListener {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if address.Addr() != ls.ip {
		return nil
	}
	return ls.open[int32(address.Port())]
}

func (ls *listeners) accept(port int32, listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case err == nil:
			ls.goroutines.Go(func() { ls.serve(port, conn) })
		case errors.Is(err, net.ErrClosed):
			return
		default: // Such as no descriptor to spare. The connection waits in the kernel.
			_, _ = ls.frontend.errorLog.Write([]byte(err.Error()))
			wait.For(ls.frontend.tunnels, acceptPause)
		}
	}
}

func (ls *listeners) serve(port int32, conn *net.TCPConn) {
	ls.mu.Lock()
	address, forwarded := ls.forwards[port]
	ls.mu.Unlock()
	if health := ls.frontend.health; health != nil {
		health.beginRequest()
		defer health.endRequest()
	}
	s := &tcpSession{proxy: ls.frontend.proxy, outcome: outcome{began: clock()}, client: conn, route: route{tcp: port}}
	switch {
	case forwarded:
		s.forwardTo(address)
	case ls.sniffed == nil:
		s.serve()
	case s.serveUnlessHTTP():
		ls.sniffed.put(conn)
	}
}

// close accepts no more connections. A socket that was shared stays open in the other process.
func (ls *listeners) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
	for _, listener := range ls.open {
		_ = listener.Close()
	}
	clear(ls.open)
	clear(ls.unbound)
}

// awaitEmpty follows close, and returns once the connections have ended or been found to speak HTTP. It
// cuts them if ctx ends.
func (ls *listeners) awaitEmpty(ctx context.Context) {
	defer context.AfterFunc(ctx, ls.frontend.closeTunnels)()
	ls.goroutines.Wait()
}
