package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/belay-run/belay/internal/platform/vitals"
)

// listen opens the listener of a flag, with an error that says what to do.
func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case err == nil:
		return listener, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen on %s: the address is already in use; "+
			"stop what has that port, or choose another with --%s", address, flag)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("cannot listen on %s: a port below 1024 needs root or CAP_NET_BIND_SERVICE; "+
			"choose another with --%s", address, flag)
	default:
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
}

// reachableAt lists the addresses at which others reach a listener, the best first.
func reachableAt(listener net.Listener) []string {
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	at := func(ip netip.Addr) string { return netip.AddrPortFrom(ip.Unmap(), bound.Port()).String() }
	if !bound.Addr().Unmap().IsUnspecified() {
		return []string{at(bound.Addr())}
	}
	var addresses []string
	for _, ip := range vitals.GlobalIPs() {
		if ip.Is4() {
			addresses = append(addresses, at(ip))
			break
		}
	}
	return append(addresses, at(netip.AddrFrom4([4]byte{127, 0, 0, 1})))
}

// localAddressFor asks the kernel which of this machine's addresses reaches a server. It sends nothing.
func localAddressFor(ctx context.Context, servers []string) (netip.Addr, error) {
	var failures error
	for _, server := range servers {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", server)
		if err == nil {
			ip := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
			return ip, conn.Close()
		}
		failures = errors.Join(failures, err)
	}
	return netip.Addr{}, fmt.Errorf("cannot tell which address reaches the server: %w; "+
		"check --join, or give it with --ip", failures)
}
