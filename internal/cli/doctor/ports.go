package doctor

import (
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func checkPorts(r *report) {
	for _, l := range r.Listens {
		fix := "Unless it is belay that has the port, stop what does (`ss -ltnp` shows it)"
		if l.Denied {
			fix = "Run belay as root or with CAP_NET_BIND_SERVICE"
		}
		if l.Problem != "" {
			r.add(Warning, thisMachine, fix+", or give --"+l.Flag+" another address.",
				"belay could not listen on %s: %s", l.Address, l.Problem)
		}
	}
	machines := r.Cluster.GetMachines()
	if r.Local != nil {
		machines = []*apiv1.Examined{r.Local}
	}
	for _, m := range machines {
		for _, port := range slices.Sorted(maps.Keys(m.GetUnbound())) {
			r.add(Failure, machineName(m),
				"Stop what has the port (`ss -ltnp` shows it), or give the route another. belay keeps trying.",
				"it cannot listen on port %d: %s", port, m.GetUnbound()[port])
		}
		if m.GetPorts() != nil {
			checkInstancePorts(r, m)
		}
	}
	if len(machines) > 0 {
		r.passed("instances have ports to spare, outside the ephemeral range")
	}
}

func checkInstancePorts(r *report, m *apiv1.Examined) {
	const widen = "Give the cell a wider --ports, or add cells."
	first, last := m.GetPorts().GetFirst(), m.GetPorts().GetLast()
	switch taken, all := m.GetPortsTaken(), last-first+1; {
	case taken >= all:
		r.add(Failure, machineName(m), widen,
			"all of its ports %d-%d are taken, so it can start no instance, not even a replacement", first, last)
	case taken*10 >= all*9:
		r.add(Warning, machineName(m), widen, "%d of its %d ports are taken", taken, all)
	}
	if from, to, ok := overlap(first, last, m.GetVitals().GetEphemeral()); ok {
		r.add(Warning, machineName(m),
			"Move --ports or net.ipv4.ip_local_port_range, or list the ports in net.ipv4.ip_local_reserved_ports.",
			"outgoing connections may take its instances' ports %d-%d, which are in the ephemeral range", from, to)
	}
	for _, proxy := range model.ProxyPorts {
		if from, to, ok := overlap(proxy[0], proxy[1], m.GetVitals().GetEphemeral()); ok {
			r.add(Note, machineName(m),
				"If apps refer to each other, list those ports in net.ipv4.ip_local_reserved_ports.",
				"its proxy's ports %d-%d are in the ephemeral range", from, to)
		}
	}
}

func overlap(first, last int32, ranges []*apiv1.PortRange) (from, to int32, ok bool) {
	for _, other := range ranges {
		from, to = max(first, other.GetFirst()), min(last, other.GetLast())
		if from <= to {
			return from, to, true
		}
	}
	return 0, 0, false
}
