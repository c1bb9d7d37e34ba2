package diego

import (
	"bytes"
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

func (r *SecurityGroupRule) validate() error {
	return cmp.Or(r.validateProtocol(), validateDestinations(r.GetDestinations()))
}

func (r *SecurityGroupRule) validateProtocol() error {
	const misplaced = "does not go with this protocol"
	ports, span := r.GetPorts(), r.GetPortRange()
	noPorts := cmp.Or(rule(len(ports) == 0, "ports", misplaced), rule(span == nil, "port_range", misplaced))
	noICMP := rule(r.GetIcmpInfo() == nil, "icmp_info", misplaced)
	switch r.GetProtocol() {
	case "tcp", "udp":
		return cmp.Or(
			noICMP,
			rule((len(ports) > 0) != (span != nil), "ports", "or port_range must be given, and not both"),
			rule(!slices.Contains(ports, 0), "ports", "has port 0"),
			rule(span == nil || 0 < span.Start && span.Start <= span.End, "port_range", "must rise from 1 or more"),
		)
	case "icmp", "icmpv6":
		return cmp.Or(noPorts, rule(r.IcmpInfo != nil, "icmp_info", "is missing"))
	case "all":
		return cmp.Or(noPorts, noICMP)
	}
	return &fieldError{"protocol", "must be tcp, udp, icmp, icmpv6 or all"}
}

func validateDestinations(lists []string) error {
	for _, list := range lists {
		for destination := range strings.SplitSeq(list, ",") {
			if !isDestination(destination) {
				cause := "has " + model.Quote(destination) + ", which is no address, network or rising range"
				return &fieldError{"destinations", cause}
			}
		}
	}
	return rule(len(lists) > 0, "destinations", "is empty")
}

func isDestination(text string) bool {
	if from, to, isRange := strings.Cut(text, "-"); isRange {
		first, last := net.ParseIP(from), net.ParseIP(to)
		return first != nil && last != nil && bytes.Compare(first, last) <= 0
	}
	_, _, err := net.ParseCIDR(text)
	return err == nil || net.ParseIP(text) != nil
}
