package doctor

import (
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	// A disk is as good as full below fullDisk. It is low below lowDisk, or below a tenth unless that is ample.
	fullDisk  = 32 << 20
	lowDisk   = 512 << 20
	ampleDisk = 10 << 30
	// fullInodes is too few for an instance's files.
	fullInodes = 32
)

func disks(r *report) {
	const mend = "Free some space there, or move --data-dir to a larger disk."
	var fullest *apiv1.Disk
	seen := map[[2]string]bool{}
	for _, m := range r.heard() {
		for _, d := range m.GetVitals().GetDisks() {
			// The parts of one process share a folder.
			if key := [2]string{m.GetVitals().GetNetwork(), d.GetPath()}; seen[key] {
				continue
			} else if key[0] != "" {
				seen[key] = true
			}
			if fullest == nil || d.GetFree() < fullest.GetFree() {
				fullest = d
			}
			machine, free, size := nameOf(m), d.GetFree(), d.GetSize()
			switch inodes := d.GetInodes() > 0; {
			case d.GetProblem() != "":
				r.add(Failure, machine, "Put the data folder back, and restart belay there.",
					"%s cannot be measured: %s", d.GetPath(), d.GetProblem())
			case d.GetReadOnly():
				r.add(Failure, machine, "See `dmesg` for why, repair the file system and mount it for writing.",
					"%s is on a read-only file system", d.GetPath())
			case free < fullDisk:
				r.add(Failure, machine, mend, "%s is full: %s of %s is free",
					d.GetPath(), humanize.IBytes(free), humanize.IBytes(size))
			case inodes && d.GetFreeInodes() < fullInodes:
				r.add(Failure, machine, mendInodes, "%s has run out of inodes: %d of %d are free",
					d.GetPath(), d.GetFreeInodes(), d.GetInodes())
			case free < lowDisk || free < min(size/10, ampleDisk):
				r.add(Warning, machine, mend, "%s is low on space: %s of %s is free",
					d.GetPath(), humanize.IBytes(free), humanize.IBytes(size))
			case inodes && d.GetFreeInodes() < d.GetInodes()/20:
				r.add(Warning, machine, mendInodes, "%s is low on inodes: %d of %d are free",
					d.GetPath(), d.GetFreeInodes(), d.GetInodes())
			}
		}
	}
	if fullest != nil {
		r.passed("every data folder has at least %s free", humanize.IBytes(fullest.GetFree()))
	}
}

const mendInodes = "Remove small files there; `du --inodes` finds them."

func ports(r *report) {
	for _, l := range r.Listens {
		mend := "Unless it is belay that has the port, stop what does (`ss -ltnp` shows it)"
		if l.Denied {
			mend = "Run belay as root or with CAP_NET_BIND_SERVICE"
		}
		if l.Problem != "" {
			r.add(Warning, thisMachine, mend+", or give --"+l.Flag+" another address.",
				"belay could not listen on %s: %s", l.Address, l.Problem)
		}
	}
	machines := r.Cluster.GetMachines()
	if r.Local != nil {
		machines = []*apiv1.Examined{r.Local}
	}
	for _, m := range machines {
		for _, port := range slices.Sorted(maps.Keys(m.GetUnbound())) {
			r.add(Failure, nameOf(m),
				"Stop what has the port (`ss -ltnp` shows it), or give the route another. belay keeps trying.",
				"it cannot listen on port %d: %s", port, m.GetUnbound()[port])
		}
		if m.GetPorts() != nil {
			instancePorts(r, m)
		}
	}
	if len(machines) > 0 {
		r.passed("instances have ports to spare, outside the ephemeral range")
	}
}

func instancePorts(r *report, m *apiv1.Examined) {
	const widen = "Give the cell a wider --ports, or add cells."
	first, last := m.GetPorts().GetFirst(), m.GetPorts().GetLast()
	switch taken, all := m.GetPortsTaken(), last-first+1; {
	case taken >= all:
		r.add(Failure, nameOf(m), widen,
			"all of its ports %d-%d are taken, so it can start no instance, not even a replacement", first, last)
	case taken*10 >= all*9:
		r.add(Warning, nameOf(m), widen, "%d of its %d ports are taken", taken, all)
	}
	if from, to, ok := overlap(first, last, m.GetVitals().GetEphemeral()); ok {
		r.add(Warning, nameOf(m),
			"Move --ports or net.ipv4.ip_local_port_range, or list the ports in net.ipv4.ip_local_reserved_ports.",
			"outgoing connections may take its instances' ports %d-%d, which are in the ephemeral range", from, to)
	}
	for _, proxy := range model.ProxyPorts {
		if from, to, ok := overlap(proxy[0], proxy[1], m.GetVitals().GetEphemeral()); ok {
			r.add(Note, nameOf(m), "If apps refer to each other, list those ports in net.ipv4.ip_local_reserved_ports.",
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
