package doctor

import (
	"net/netip"

	"github.com/belay-run/belay/internal/apiv1"
)

func checkFirewall(r *report) {
	const fix = "Run the cell as root, on a kernel with nftables. Or keep outsiders from its --ports with a " +
		"firewall of your own."
	for _, m := range r.Cluster.GetMachines() {
		if problem := m.GetFirewallProblem(); problem != "" && offLoopback(m) && !m.GetDrained() {
			r.add(Warning, machineName(m), fix,
				"whoever reaches %s can connect to its instances' ports, since it cannot filter them: %s",
				m.GetIp(), problem)
		}
	}
}

// offLoopback reports whether other machines may reach a cell's address.
func offLoopback(cell *apiv1.Examined) bool {
	ip, err := netip.ParseAddr(cell.GetIp())
	return err == nil && !ip.IsLoopback()
}
