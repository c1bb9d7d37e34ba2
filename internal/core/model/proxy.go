package model

import "net/netip"

// ProxyPorts are the ranges of the ports of the cells' proxies. They lie on either side of Linux's ephemeral range.
var ProxyPorts = [][2]int32{{30000, 32767}, {61000, 65535}}

// ProxyIP is where a cell's proxy listens. It is on loopback, and differs between cells that share a machine.
// It is never 127.0.0.1, which to a container is itself.
func ProxyIP(cell netip.Addr) netip.Addr {
	cell = cell.Unmap()
	if cell == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		return netip.AddrFrom4([4]byte{127, 255, 255, 254})
	} else if cell.IsLoopback() {
		return cell
	}
	bytes := cell.As16()
	return ProxyIP(netip.AddrFrom4([4]byte{127, bytes[13] & 0x7f, bytes[14], bytes[15]}))
}

// Follows reports whether an app is in a proxy's routing table now.
func (r *Router) Follows(app string) bool {
	proxied := r.GetCarries()[app]
	return proxied != nil && proxied.Until == 0
}
