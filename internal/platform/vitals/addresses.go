package vitals

import (
	"net"
	"net/netip"
	"slices"
)

// GlobalIPs lists this machine's addresses in the order of its interfaces, without loopback and link-local ones. It is
// empty if they cannot be read.
func GlobalIPs() (ips []netip.Addr) {
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

// Addresses lists the addresses from which this machine may call another. Which one it uses depends on its routes.
func Addresses() (addresses []string) {
	for _, ip := range GlobalIPs() {
		addresses = append(addresses, ip.String())
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
