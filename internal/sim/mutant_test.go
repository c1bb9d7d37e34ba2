package sim_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/sim"
)

// A mutant is a rule with a fault. In the patched text, BROKEN is true while that mutant is on trial.
type mutant struct {
	name          string
	caughtBy      sim.Promise
	file          string
	text, patched string
}

var mutants = []mutant{
	{"the old instance is unrouted as soon as the new one has a process",
		sim.StartBeforeStop, "core/lifecycle/handover.go",
		"if !s.Current.Ready {\n\t\treturn", "if !s.Current.Ready && !(BROKEN && s.Current.Pid != 0) {\n\t\treturn"},
	{"the old instance is released though the new one has failed", sim.StartBeforeStop, "core/lifecycle/reconcile.go",
		"p.fallBack(s)", "if !BROKEN { p.fallBack(s) }"},
	{"a release does not wait for the routers", sim.UnrouteBeforeSignal, "core/lifecycle/release.go",
		"len(p.Routers.Behind(instance.UnroutedAt, p.app.Name)) > 0",
		"!BROKEN && len(p.Routers.Behind(instance.UnroutedAt, p.app.Name)) > 0"},
	{"a release does not wait for requests", sim.UnrouteBeforeSignal, "core/lifecycle/release.go",
		"if len(p.Routers.BusyWith(instance.Id)) == 0", "if BROKEN || len(p.Routers.BusyWith(instance.Id)) == 0"},
	{"a stream is cut though a user chose the drain_timeout", sim.UnrouteBeforeSignal, "core/lifecycle/gap.go",
		"spec(instance.Revision).DrainTimeout.AsDuration() == defaultDrainTimeout",
		"(BROKEN || spec(instance.Revision).DrainTimeout.AsDuration() == defaultDrainTimeout)"},
	{"a stream is cut though no successor waits", sim.UnrouteBeforeSignal, "core/lifecycle/gap.go",
		"if s.Index >= app.Instances {", "if !BROKEN && s.Index >= app.Instances {"},
	{"a lone member waits for its streams", sim.NoNeedlessGap, "core/lifecycle/gap.go",
		"return instance == s.OnVolume()", "return !BROKEN && instance == s.OnVolume()"},
	{"timeouts empty a route", sim.NoNeedlessGap, "core/lifecycle/busy.go",
		"kept := needed &&", "kept := !BROKEN && needed &&"},
	{"a member on a lost cell counts as ready", sim.TrueStatus, "server/api/app_state.go",
		"if slot.KnownReady(s.Cell) {",
		"if slot.KnownReady(s.Cell) || BROKEN && slot.Suspect.GetReady() && app.Stateful {"},
	{"a change under way hides that an app is down", sim.TrueStatus, "server/api/app_state.go",
		"case ready == 0:", "case ready == 0 && !(BROKEN && updating):"},
	{"no port is held for a router that is cut off", sim.NothingInUse, "core/lifecycle/hold.go",
		"r.LostAt <= hold.CarriedAt", "(BROKEN || r.LostAt <= hold.CarriedAt)"},
	{"a record goes before the exit", sim.NothingInUse, "core/lifecycle/slot.go",
		"if instance.Assigned() {", "if instance.Assigned() && !(BROKEN && instance.ReadyAt == nil) {"},
	{"a failed commit is acknowledged", sim.Acknowledged, "server/state/writer.go",
		"err = w.store.Commit(ctx, batch)", "err = w.store.Commit(ctx, batch)\nif BROKEN { err = nil }"},
	{"a watcher misses the first event of a page", sim.Acknowledged, "server/state/events.go",
		"events = append(events, event)", "if !BROKEN || i > 0 { events = append(events, event) }"},
	{"an outage counts as silence", sim.NotInThePath, "server/control/contacts.go",
		"return min(now.Sub(heard)", "if BROKEN { return now.Sub(heard) }\nreturn min(now.Sub(heard)"},
	{"the task of a lost cell is tried again", sim.AtMostOnce, "server/control/task_run.go",
		"task, _ = tasks.Abandon(task, tx.Now)",
		"if task, _ = tasks.Abandon(task, tx.Now); BROKEN { task = tasks.New(task, tx.Now) }"},
	{"new room does not wake what fitted nowhere", sim.Converges, "server/control/agenda.go",
		"maps.Copy(a.due, a.unplaced)", "if !BROKEN { maps.Copy(a.due, a.unplaced) }"},
	{"a cell does not repeat its reports to a new server", sim.Converges, "sim/cell.go",
		"c.oweAll()\n\t\tc.answer", "if !BROKEN { c.oweAll() }\nc.answer"},
	{"the late join of a dead agent counts", sim.Converges, "server/control/cell.go",
		"case old.GetRun() != known.Holder:", "case old.GetRun() != known.Holder && !BROKEN:"},
	{"a cursor goes on in any term that is known", sim.LossIsNoticed, "server/state/timeline.go",
		"known && event <= last", "known && (BROKEN || event <= last)"},
	{"a process that the store has lost counts as removed", sim.LossIsNoticed, "server/control/stray.go",
		"if tx.Follows(o.Holding.Assigned) {", "if BROKEN || tx.Follows(o.Holding.Assigned) {"},
	{"the ports of a stray are given out", sim.LossIsNoticed, "server/control/place.go",
		"mark(stray.Ports)", "if !BROKEN { mark(stray.Ports) }"},
	{"a table from lost commits confirms", sim.UnrouteBeforeSignal, "server/control/router.go",
		"confirmation.History == tx.Term()", "(BROKEN || confirmation.History == tx.Term())"},
	{"all members being ready counts as settled", sim.NoCommandsWhileMoving, "core/members/reconcile.go",
		"|| p.due(s.Current) || p.reason(s) != noReason {",
		"|| !BROKEN && (p.due(s.Current) || p.reason(s) != noReason) {"},
	{"a hook does not hold a stop back", sim.NoCommandsWhileMoving, "core/members/hook.go",
		"hookRuns() bool {\n\treturn", "hookRuns() bool {\n\treturn !BROKEN &&"},
	{"a hook's success pays for newer content", sim.NoCommandsWhileMoving, "core/members/hook.go",
		"spec := p.spec(instance.Revision)", "spec := p.spec(instance.Revision)\nif BROKEN { spec = p.wanted }"},
	{"an unwanted endpoint goes at once", sim.NothingInUse, "core/members/endpoint.go",
		"!used[e.Set()] &&", "(BROKEN || !used[e.Set()]) &&"},
	{"a member leaves a silent cell unasked", sim.NothingInUse, "core/members/stop.go",
		"s.Member.GetDiscard() && (", "(s.Member.GetDiscard() || BROKEN && p.cell(s).GetLost()) && ("},
	{"a failed member's successor does not wait for its exit", sim.OneUser, "core/members/place.go",
		"|| s.OnVolume() != nil || cell", "|| s.OnVolume() != nil && !(BROKEN && stopping(s) != nil) || cell"},
	{"a member restarts while another is down", sim.OneAtATime, "core/members/turn.go",
		"case other.Current.GetReady(), down:", "case other.Current.GetReady(), down, BROKEN:"},
	{"a failed first release lets instances start", sim.ReleaseFirst, "core/lifecycle/gate.go",
		"if app.GetGate() == nil {", "if app.GetGate() == nil || BROKEN && app.Gate.Failed {"},
	{"an app waits only for its own release", sim.ReleaseFirst, "core/tasks/gate.go",
		"&& len(v.Gate.Awaits) == 0", "&& (BROKEN || len(v.Gate.Awaits) == 0)"},
	{"an app waits for the release that needs it", sim.Converges, "core/tasks/order.go",
		"!before[step{waiter, false}]", "(BROKEN || !before[step{waiter, false}])"},
	{"a task's end counts as its process's", sim.NoOverlap, "core/tasks/world.go",
		"|| w.Host(task) != nil", "|| !BROKEN && w.Host(task) != nil"},
	{"every missed run is made up", sim.OncePerTime, "core/tasks/job.go",
		"plan.Start, timing.Next = append(plan.Start, name), nextRun(schedule, now)",
		"from := now\nif BROKEN { from = timing.Next.AsTime() }\n" +
			"plan.Start, timing.Next = append(plan.Start, name), nextRun(schedule, from)"},
}

// firstSeeds saves the search for the faults that few seeds show. If one no longer does, the search goes on from it.
var firstSeeds = map[string]int{
	"the old instance is released though the new one has failed": 282,
	"a stream is cut though no successor waits":                  94,
	"timeouts empty a route":                                     142,
	"no port is held for a router that is cut off":               337,
	"a table from lost commits confirms":                         261,
	"a hook does not hold a stop back":                           82,
	"a hook's success pays for newer content":                    469,
	"an app waits for the release that needs it":                 151,
}

// TestBrokenRulesAreCaught builds these tests once more, from patched copies of the rules, and expects the
// fixed seeds to catch each fault as a breach of the right promise.
func TestBrokenRulesAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	binary := buildMutants(t)
	caught := regexp.MustCompile(`seed \d+: broken at [\d.]+s: ([^:]+):.*`)
	for i, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			trial := exec.CommandContext(t.Context(), binary, "-test.run=^TestSeeds$",
				"-test.cpu=1", "-test.timeout=10m",
				fmt.Sprint("-from=", max(1, firstSeeds[m.name])))
			trial.Env = append(os.Environ(), fmt.Sprint("MUTANT=", i))
			output, err := trial.CombinedOutput()
			found := caught.FindStringSubmatch(string(output))
			if err == nil || found == nil || sim.Promise(found[1]) != m.caughtBy {
				t.Fatalf("want a breach of %q, got:\n%s", m.caughtBy, output)
			}
			t.Log(found[0])
		})
	}
}

func buildMutants(t *testing.T) string {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	folder, sources := t.TempDir(), map[string]string{}
	for i, m := range mutants {
		path, err := filepath.Abs(filepath.Join("..", m.file))
		check(err)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			check(err)
			sources[path] = string(source)
		}
		if n := strings.Count(sources[path], m.text); n != 1 {
			t.Fatalf("%s has %q %d times; bring the mutant %q up to date", m.file, m.text, n, m.name)
		}
		sources[path] = strings.Replace(sources[path], m.text,
			strings.ReplaceAll(m.patched, "BROKEN", fmt.Sprintf(`(mutant == "%d")`, i)), 1)
		home := filepath.Dir(path)
		sources[filepath.Join(home, "mutant.go")] = fmt.Sprintf("package %s\nimport \"os\"\nvar mutant = "+
			"os.Getenv(\"MUTANT\")\n", filepath.Base(home))
	}
	replace := map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(folder, fmt.Sprint(len(replace), ".go"))
		check(os.WriteFile(replace[path], []byte(source), 0o644))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	check(err)
	overlayPath, binary := filepath.Join(folder, "overlay.json"), filepath.Join(folder, "mutants")
	check(os.WriteFile(overlayPath, overlay, 0o644))
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlayPath,
		"-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("build the mutants: %v\n%s", err, output)
	}
	return binary
}
