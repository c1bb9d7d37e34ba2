package firewall

import (
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const (
	portSet  = "ports"
	peerSet4 = "peers4"
	peerSet6 = "peers6"

	// callersChain drops a packet unless it is from someone who may call an instance.
	callersChain = "callers"
	// listenerChain tells an instance's listener from another program's on the same port.
	listenerChain = "listener"

	// containerLinks begins the name of each link that the CNI plugin ptp makes.
	containerLinks = "veth"
)

var keyTypes = map[string]nftables.SetDatatype{
	portSet: nftables.TypeInetService, peerSet4: nftables.TypeIPAddr, peerSet6: nftables.TypeIP6Addr,
}

type (
	// A clause is a condition or a verdict, and a rule is some of them in a row.
	clause = []expr.Any
	rule   = []expr.Any
)

type chain struct {
	name string
	// hook and priority are nil for a chain that only others lead to.
	hook     *nftables.ChainHook
	priority *nftables.ChainPriority
	rules    []rule
}

// chains lists each chain before those that lead to it.
func chains(c Config, guardSubnet bool) []chain {
	accept := verdict(expr.VerdictAccept, "")
	toCallers := verdict(expr.VerdictGoto, callersChain)
	toCell := within(destination, netip.PrefixFrom(c.IP, c.IP.BitLen()))

	callers := []rule{
		slices.Concat(arrivesOn("lo\x00"), accept),
		slices.Concat(fromSet(ipv4, peerSet4), accept),
		slices.Concat(fromSet(ipv6, peerSet6), accept),
	}
	if c.Subnet.IsValid() {
		callers = append(callers, slices.Concat(arrivesOn(containerLinks), within(source, c.Subnet), accept))
	}
	for _, allowed := range c.AllowFrom {
		callers = append(callers, slices.Concat(within(source, allowed), accept))
	}
	callers = append(callers, slices.Concat(clause{&expr.Counter{}}, verdict(expr.VerdictDrop, "")))

	// A container's published port is translated before it is routed, so it is only seen here.
	prerouting := []rule{slices.Concat(opensGuardedPort(), toCell, toCallers)}
	if guardSubnet {
		// The answers to a container still have the machine's address.
		prerouting = append(prerouting, slices.Concat(within(destination, c.Subnet), toCallers))
	}

	return []chain{
		{name: callersChain, rules: callers},
		// An instance listens on the cell's address or on all. What has only another one is sshd, or another cell's.
		{name: listenerChain, rules: []rule{
			slices.Concat(toCell, toCallers),
			slices.Concat(listensOnOneAddress(), accept),
			toCallers,
		}},
		{
			name:     "prerouting",
			hook:     nftables.ChainHookPrerouting,
			priority: nftables.ChainPriorityRaw,
			rules:    prerouting,
		},
		{name: "input", hook: nftables.ChainHookInput, priority: nftables.ChainPriorityFilter, rules: []rule{
			slices.Concat(opensGuardedPort(), verdict(expr.VerdictGoto, listenerChain)),
		}},
	}
}

// register holds the value that a clause tests.
const register = 1

type side int

const (
	source side = iota
	destination
)

// family says where an IP header has its addresses. The destination follows the source.
type family struct {
	protocol       byte
	offset, length uint32
}

var (
	ipv4 = family{unix.NFPROTO_IPV4, 12, net.IPv4len}
	ipv6 = family{unix.NFPROTO_IPV6, 8, net.IPv6len}
)

func (f family) load(s side) clause {
	return clause{
		&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: register},
		equals(f.protocol),
		&expr.Payload{
			Base:         expr.PayloadBaseNetworkHeader,
			Offset:       f.offset + uint32(s)*f.length,
			Len:          f.length,
			DestRegister: register,
		},
	}
}

func within(s side, prefix netip.Prefix) clause {
	f := ipv6
	if prefix.Addr().Is4() {
		f = ipv4
	}
	mask := net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())
	return append(f.load(s), masked(mask...), equals(prefix.Masked().Addr().AsSlice()...))
}

func fromSet(f family, set string) clause {
	return append(f.load(source), &expr.Lookup{SourceRegister: register, SetName: set})
}

func arrivesOn(namePrefix string) clause {
	return clause{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: register}, equals([]byte(namePrefix)...)}
}

// opensGuardedPort matches the first packet of a TCP connection to one of the ports.
func opensGuardedPort() clause {
	const portOffset, flagsOffset, syn, ack = 2, 13, 0x02, 0x10
	return clause{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register},
		equals(unix.IPPROTO_TCP),
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1, DestRegister: register},
		masked(syn | ack),
		equals(syn),
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2, DestRegister: register},
		&expr.Lookup{SourceRegister: register, SetName: portSet},
	}
}

func listensOnOneAddress() clause {
	return clause{&expr.Socket{Key: expr.SocketKeyWildcard, Register: register}, equals(0)}
}

func masked(mask ...byte) expr.Any {
	return &expr.Bitwise{
		SourceRegister: register,
		DestRegister:   register,
		Len:            uint32(len(mask)),
		Mask:           mask,
		Xor:            make([]byte, len(mask)),
	}
}

func equals(value ...byte) expr.Any {
	return &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value}
}

func verdict(kind expr.VerdictKind, chain string) clause {
	return clause{&expr.Verdict{Kind: kind, Chain: chain}}
}
