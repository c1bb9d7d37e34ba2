package router

import (
	"context"
	"net"
	"net/netip"
)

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
