package vitals

import (
	"net"
	"net/netip"
	"slices"
)

// Addresses lists those from which this machine may call another. Which one it uses depends on its routes.
func Addresses() []string {
	own, _ := net.InterfaceAddrs() // Without them, a server still sees where a call comes from.
	var addresses []string
	for _, address := range own {
		prefix, err := netip.ParsePrefix(address.String())
		if err == nil && prefix.Addr().IsGlobalUnicast() {
			addresses = append(addresses, prefix.Addr().String())
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
