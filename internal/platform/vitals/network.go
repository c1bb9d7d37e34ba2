package vitals

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
)

// The ports that a cell gives to instances unless it is told otherwise.
const (
	FirstPort = 20000
	LastPort  = 29999
)

// Ephemeral lists the ports that the kernel may give to outgoing connections.
func Ephemeral() []*apiv1.PortRange {
	return ephemeral(sysctl("net/ipv4/ip_local_port_range"), sysctl("net/ipv4/ip_local_reserved_ports"))
}

// ephemeral takes the kernel's reserved ports, which it lists in order, out of its range for outgoing connections.
func ephemeral(whole, reserved string) (ranges []*apiv1.PortRange) {
	var next, last int32
	if _, err := fmt.Sscan(whole, &next, &last); err != nil {
		return nil
	}
	for item := range strings.SplitSeq(reserved, ",") {
		var from, to int32
		if n, _ := fmt.Sscanf(item, "%d-%d", &from, &to); n == 0 || from > last {
			continue
		}
		if from > next {
			ranges = append(ranges, &apiv1.PortRange{First: next, Last: from - 1})
		}
		next = max(next, from+1, to+1)
	}
	if next <= last {
		ranges = append(ranges, &apiv1.PortRange{First: next, Last: last})
	}
	return ranges
}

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
