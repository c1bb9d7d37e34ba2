package doctor

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
)

// impact rates a feature that a cell is missing. It is a note if no app needs it, and a failure if no cell has it.
func impact(apps []string, cells []*apiv1.Examined, has func(*apiv1.Runners) bool) (_ Severity, consequence string) {
	switch {
	case len(apps) == 0:
		return Note, "no app needs that yet"
	case slices.ContainsFunc(cells, func(m *apiv1.Examined) bool { return has(m.GetVitals().GetRunners()) }):
		return Warning, firstFew(apps) + " can run only on other cells"
	default:
		return Failure, firstFew(apps) + " can run nowhere"
	}
}

func checkCgroups(r *report) {
	const (
		enable   = "Mount cgroups with the memory controller; some kernels need cgroup_enable=memory to boot with it."
		delegate = "Run the cell as root, or as a systemd service with Delegate=yes and DelegateSubgroup=main."
	)
	cells := r.respondingCells()
	processes, forProcesses := impact(r.Cluster.GetLimitedApps(), cells, func(c *apiv1.Runners) bool {
		return c.GetCgroupProblem() == ""
	})
	all, forAll := impact(r.Cluster.GetLimitedImageApps(), cells, (*apiv1.Runners).GetMemoryController)
	if processes > all {
		all, forAll = processes, forProcesses
	}
	for _, m := range cells {
		switch runners := m.GetVitals().GetRunners(); {
		case !runners.GetMemoryController():
			r.add(all, machineName(m), enable,
				"it cannot enforce memory_limit, since the kernel's memory controller is not there; %s", forAll)
		case runners.GetCgroupProblem() != "":
			r.add(processes, machineName(m), delegate, "it cannot enforce memory_limit on processes: %s; %s",
				runners.GetCgroupProblem(), forProcesses)
		}
	}
	if len(cells) > 0 {
		r.passed("memory limits can be enforced")
	}
}

func checkContainerd(r *report) {
	cells := r.respondingCells()
	severity, consequence := impact(r.Cluster.GetImageApps(), cells, func(c *apiv1.Runners) bool {
		return !c.GetContainersOff() && len(c.GetContainerLacks()) == 0
	})
	able := 0
	for _, m := range cells {
		var problems, fixes []string
		for _, missing := range m.GetVitals().GetRunners().GetContainerLacks() {
			problems = append(problems, missing.GetProblem())
			fixes = append(fixes, missing.GetMend())
		}
		switch off := m.GetVitals().GetRunners().GetContainersOff(); {
		case off && severity == Failure:
			r.add(severity, machineName(m), "Start a cell without that flag.", "it has --containerd off; %s",
				consequence)
		case off: // The operator chose that.
		case len(problems) > 0:
			r.add(severity, machineName(m), strings.Join(fixes, " "), "it cannot run images: %s; %s",
				strings.Join(problems, ", and "), consequence)
		default:
			able++
		}
	}
	switch {
	case len(cells) == 0:
	case able == len(cells):
		r.passed("containerd, runc, the CNI plugins and iptables are there")
	case able == 0:
		r.passed("every cell has --containerd off, and no app needs it")
	default:
		r.passed("%d of %s can run images; the rest have --containerd off", able, plural(len(cells), "cell"))
	}
}
