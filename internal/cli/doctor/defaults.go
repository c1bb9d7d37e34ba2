package doctor

import (
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/apiv1"
)

// DefaultsCheck is the name of the check for old defaults, each of whose findings is about another app.
const DefaultsCheck = "defaults"

// checkOldDefaults names the apps that have not changed since an upgrade brought safer defaults. It warns only where
// that exposes something.
func checkOldDefaults(r *report) {
	const (
		fixApp = "Apply a change that replaces its instances, such as a new variable in env; " +
			"`belay restart` is not enough. CHANGELOG.md says what it may then need."
		fixMembers = "Apply a change that restarts the members, such as a new variable in env; " +
			"`belay restart` is not enough. " +
			"A member keeps its volume's user until you set another."
		fixRoot = "Give the app a `user`, such as belay-app, who then gets its volumes; " +
			"or write `user: root` to keep it so."
	)
	cells := map[string]*apiv1.Examined{}
	keptRoot := map[string]bool{}
	for _, m := range r.Cluster.GetMachines() {
		if m.GetPart() == apiv1.Part_PART_CELL {
			cells[m.GetName()] = m
		}
		for _, app := range m.GetVitals().GetRunners().GetRootMemberApps() {
			keptRoot[app] = true
		}
	}
	for _, app := range r.Cluster.GetApps() {
		name := app.GetApp().GetName()
		old := app.GetOldDefaults()
		if old == nil {
			if keptRoot[name] {
				r.add(Warning, "", fixRoot,
					"app %s has no `user`, and has members that run as root because their volumes are root's", name)
			}
			continue
		}
		exposures := exposuresOf(old, cells)
		severity := Note
		if len(exposures) > 0 {
			severity = Warning
		}
		fix := fixApp
		if old.GetStateful() {
			fix = fixMembers
		}
		effects := strings.Join(append(exposures, otherDifferences(old)...), "; ")
		r.add(severity, "", fix, "app %s has the old defaults: %s", name, effects)
	}
}

// exposuresOf says what an app exposes, on the cells where it runs, that the current defaults would not.
func exposuresOf(old *apiv1.OldDefaults, cells map[string]*apiv1.Examined) (exposures []string) {
	onAny := func(matches func(*apiv1.Examined) bool) bool {
		return slices.ContainsFunc(old.GetCells(), func(name string) bool { return matches(cells[name]) })
	}
	dropsRoot := func(cell *apiv1.Examined) bool { return cell.GetVitals().GetRunners().GetDropsRoot() }
	if !old.GetImage() && !old.GetNamesUser() && onAny(dropsRoot) {
		exposures = append(exposures, "it runs as root")
	}
	if onAny(func(cell *apiv1.Examined) bool { return offLoopback(cell) && cell.GetFirewallProblem() == "" }) {
		exposures = append(exposures, "its ports are open to machines outside the cluster")
	}
	return exposures
}

// otherDifferences says how else an app differs from a new one.
func otherDifferences(old *apiv1.OldDefaults) (differences []string) {
	if old.GetSource() {
		differences = append(differences, "its source may hold .env files")
	}
	if old.GetHttpProbe() {
		differences = append(differences, "its probes follow no redirect")
	}
	return append(differences, "its stop signal goes to all its processes at once")
}
