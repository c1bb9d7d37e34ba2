package cli

import (
	"cmp"
	"context"
	"net/netip"
	"os"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cell/runner/support"
	"github.com/belay-run/belay/internal/platform/vitals"
)

// examineThisMachine finds what a cell with the default flags would, run by this user.
func examineThisMachine(ctx context.Context, dir string) *apiv1.Examined {
	var containers *container.Runtime
	if socket := cmp.Or(os.Getenv("CONTAINERD_ADDRESS"), container.DefaultSocket); socket != "off" {
		containers = container.New(container.Config{
			Socket: strings.TrimPrefix(socket, "unix://"),
			Owner:  dir,
			IP:     netip.IPv4Unspecified(),
			Subnet: netip.MustParsePrefix(container.DefaultSubnet),
		})
		defer containers.Close()
	}
	v := vitals.Collect(ctx, nil, dir)
	v.Runners = support.Look(ctx, containers)
	return &apiv1.Examined{Vitals: v, Ports: &apiv1.PortRange{First: vitals.FirstPort, Last: vitals.LastPort}}
}
