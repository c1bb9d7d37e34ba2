package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/belay-run/belay/internal/platform/vitals"
)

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
