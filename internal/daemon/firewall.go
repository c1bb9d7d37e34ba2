package daemon

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cell/firewall"
	"github.com/belay-run/belay/internal/cli"
)

// maxAllowFrom bounds the rules that each outside packet is checked against.
const maxAllowFrom = 256

// parseAllowFrom reads --allow-from, or else BELAY_ALLOW_FROM.
func parseAllowFrom(allowFrom []string) (cell.Filtering, error) {
	if text := os.Getenv("BELAY_ALLOW_FROM"); len(allowFrom) == 0 && text != "" {
		allowFrom = strings.Split(text, ",")
	}
	allowed, err := parseRanges("allow-from", allowFrom)
	switch {
	case err != nil:
		return cell.Filtering{}, err
	case len(allowed) > maxAllowFrom:
		return cell.Filtering{}, cli.Usagef("--allow-from: give at most %d ranges, not %d", maxAllowFrom, len(allowed))
	case slices.ContainsFunc(allowed, isEveryone):
		return cell.Filtering{}, nil
	default:
		return cell.Filtering{On: true, AllowFrom: allowed}, nil
	}
}

// isEveryone is false for ::/0, since most clusters' own addresses are IPv4.
func isEveryone(p netip.Prefix) bool { return p.Bits() == 0 && p.Addr().Is4() }

// refuseExposure keeps a machine that cannot filter from joining with a public address. One that has joined
// before may have instances, so it must go on starting.
func (d *daemon) refuseExposure(m machine) error {
	if m.Joined || !d.cellConfig.Filtering.On || !isPublic(d.cellConfig.IP) {
		return nil
	}
	if err := firewall.Check(); err != nil {
		return fmt.Errorf("anyone could connect to the instances at the public address %s, "+
			"and this cell cannot filter their ports: %w; "+
			"run it as root, give it a private --ip, or go ahead with --allow-from 0.0.0.0/0", d.cellConfig.IP, err)
	}
	return nil
}

func isPublic(ip netip.Addr) bool {
	// Carriers' NAT has this range, and so do VPNs such as Tailscale.
	shared := netip.MustParsePrefix("100.64.0.0/10")
	return ip.IsGlobalUnicast() && !ip.IsPrivate() && !shared.Contains(ip)
}
