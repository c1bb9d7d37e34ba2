// Package doctor turns the facts of a cluster, or of a machine that has none yet, into findings with their fixes.
//
// It is pure: it reads no clock and does no I/O. A failure is something that does not work now,
// and a warning something that will stop working, or would in a fault.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/phrase"
)

// Facts is all that has been found out.
type Facts struct {
	// Version is the command's own.
	Version string
	// Network identifies the command's machine, as in Vitals.
	Network string
	// ConfigProblem is why the client.yaml cannot be used.
	ConfigProblem string
	// NoConfig says that there is no client.yaml.
	NoConfig bool
	// Contacts has one for each address in that file.
	Contacts []Contact
	// Cluster is nil if no server would examine it. Its leader's clock is ahead of the command's by Skew.
	Cluster *apiv1.ExamineResponse
	Skew    *apiv1.Skew
	// Unrouted are the apps that have routes, if the cluster has no router.
	Unrouted []string
	// Local is this machine, which is looked at only if there is no Cluster.
	Local *apiv1.Examined
	// Listens are the addresses that belay would listen on there.
	Listens []Listen
}

// Listen is an attempt to listen on a flag's address. Its problem is empty if that worked.
type Listen struct {
	Flag, Address, Problem string
	// Denied says that the problem is a lack of privilege.
	Denied bool
}

// Severity is how much a finding matters.
type Severity int

// The severities, least first.
const (
	OK Severity = iota
	Note
	Warning
	Failure
)

func (s Severity) String() string { return [...]string{"ok", "note", "warning", "failure"}[s] }

// Finding is one result of a check.
type Finding struct {
	Check    string
	Severity Severity
	// Machine is such as "cell one". It is empty for what concerns an app or the whole cluster.
	Machine string
	Cause   string
	// Fix names no machine and no app, so that like findings can share it.
	Fix string
}

// report gathers the findings of one check.
type report struct {
	Facts
	findings []Finding
}

func (r *report) add(severity Severity, machine, fix, format string, args ...any) {
	r.findings = append(r.findings, Finding{
		Severity: severity,
		Machine:  machine,
		Cause:    fmt.Sprintf(format, args...),
		Fix:      fix,
	})
}

// passed adds an OK finding, unless the check has found something.
func (r *report) passed(format string, args ...any) {
	if len(r.findings) == 0 {
		r.add(OK, "", "", format, args...)
	}
}

// Diagnose gives the findings check by check, the worst of each first. A check that had no facts has none.
func Diagnose(f Facts) (all []Finding) {
	for _, check := range []struct {
		name string
		run  func(*report)
	}{
		{"reachability", checkReachability},
		{"apps", checkApps},
		{DefaultsCheck, checkOldDefaults},
		{"firewall", checkFirewall},
		{"clock", checkClocks},
		{"disk", checkDisks},
		{"ports", checkPorts},
		{"cgroups", checkCgroups},
		{"containerd", checkContainerd},
		{"certificates", checkCertificates},
		{"versions", checkVersions},
		{"database", checkDatabase},
	} {
		r := report{Facts: f}
		check.run(&r)
		slices.SortStableFunc(r.findings, func(a, b Finding) int {
			return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.Fix, b.Fix))
		})
		for _, finding := range slices.Compact(r.findings) {
			finding.Check = check.name
			all = append(all, finding)
		}
	}
	return all
}

const thisMachine = "this machine"

// responding lists the servers, cells and routers that have sent their vitals. Without a cluster, it is this machine.
func (f Facts) responding() []*apiv1.Examined {
	if f.Cluster == nil && f.Local != nil {
		return []*apiv1.Examined{f.Local}
	}
	return slices.DeleteFunc(slices.Clone(f.Cluster.GetMachines()), func(m *apiv1.Examined) bool {
		return m.GetVitals() == nil
	})
}

// respondingCells lists the responding machines that run apps, or could.
func (f Facts) respondingCells() []*apiv1.Examined {
	return slices.DeleteFunc(f.responding(), func(m *apiv1.Examined) bool { return m.GetVitals().GetRunners() == nil })
}

func machineName(m *apiv1.Examined) string {
	switch m.GetPart() {
	case apiv1.Part_PART_SERVER:
		return "server " + m.GetName()
	case apiv1.Part_PART_CELL:
		return "cell " + m.GetName()
	case apiv1.Part_PART_ROUTER:
		return "router " + m.GetName()
	default:
		return thisMachine
	}
}

func plural[N int | int32 | time.Duration](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func firstFew(names []string) string { return phrase.List(names, 3) }

// formatDuration gives a length of time in one fitting unit.
func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	d = d.Abs()
	switch {
	case d >= 2*365*day:
		return plural(d/(365*day), "year")
	case d >= 2*day:
		return plural(d/day, "day")
	case d >= 2*time.Hour:
		return plural(d/time.Hour, "hour")
	case d >= 2*time.Minute:
		return plural(d.Round(time.Minute)/time.Minute, "minute")
	default:
		return plural(d.Round(time.Second)/time.Second, "second")
	}
}
