package e2e

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func TestAKilledAgentLosesNoProcessOutputOrExitCode(t *testing.T) {
	c, front := machines(t)
	cell := c.Cell("a")
	web, quitter := c.App("web", 2).With(steer.Tick, "50ms"), c.App("quitter", 1)
	web.Ready = cluster.Probe{HTTP: "/ready", Every: "200ms"}
	c.Apply(web, quitter)
	before, leaving := c.Settled("web", 2), c.Settled("quitter", 1)[0]
	load := front.Load(web)

	cell.Stop(syscall.SIGKILL)
	_, err := cluster.Call[steer.Answer](front.Transport(), http.MethodPost, quitter.URL("/exit?code=7"), nil)
	if err == nil {
		t.Fatal("the instance that was to exit has answered")
	}
	c.AwaitExit(leaving.PID)
	servedBy(t, load, before...)
	cell.Start()
	back := time.Now()

	c.AwaitEvent("instance.crashed", leaving.ID)
	crash := c.Status("quitter").LastCrash
	equal(t, "the crash", fmt.Sprint(crash.Instance, " ", crash.ExitCode), leaving.ID+" 7")
	equal(t, "the crashes of its slot", c.Settled("quitter", 1)[0].Crashes, 1)
	equal(t, "the instances", c.Settled("web", 2), before)
	undisturbed(t, c, before...)
	equal(t, "starts of web", len(c.Journal().Where(func(e journal.Entry) bool {
		return e.App == "web" && e.Kind == journal.Started
	})), 2)
	for _, event := range c.Events() {
		if event.Type == "instance.unready" && event.App == "web" {
			t.Errorf("readiness did not carry on: %+v", event)
		}
	}

	type line struct {
		Time time.Time
		Text string
	}
	var lines []line
	c.Await(func() error {
		lines = cluster.DecodeLines[line](c.Run("logs", "web/0", "-o", "json"))
		if len(lines) == 0 || lines[len(lines)-1].Time.Before(back) {
			return fmt.Errorf("the log has %d lines, and none since the agent returned", len(lines))
		}
		return nil
	})
	for i, line := range lines {
		if want := fmt.Sprint("tick ", i+1); line.Text != want {
			t.Fatalf("the log has %q in place of %q", line.Text, want)
		}
	}

	// The new agent probes what it has adopted, and can stop it.
	c.Set(steer.Unready, before[0].ID)
	c.AwaitEvent("instance.unready", before[0].ID)
	c.Run("restart", "web")
	unroutedBeforeSignal(t, c, before...)
	load.Clean()
}

func TestAWatcherThatKeepsReconnectingSeesEveryEventOnce(t *testing.T) {
	c := empty(t)
	server := c.Server()
	cell, front := c.Cell("a"), c.Router("front")
	web := c.App("web", 3)
	c.Apply(web)
	load := front.Load(web)
	link := c.Proxy(server.API)
	watcher := c.StartThrough(link, "events", "--follow", "-o", "json").Says("instance.ready")

	// The cell and the router are watchers too, so they lose their connections with it.
	for _, args := range [][]string{
		{"restart", "web"}, {"scale", "web", "5"}, {"apply", "-f", c.Manifest(web.Next())},
		{"scale", "web", "2"}, {"rollback", "web"}, {"scale", "web", "4"},
	} {
		churn := c.Start(args...)
		for cuts := 0; cuts < 5 && (cuts == 0 || churn.Running()); cuts++ {
			load.Next(5)
			for _, link := range []*cluster.Proxy{link, cell.Link, front.Link} {
				link.Cut()
				link.Heal()
			}
		}
		churn.Exits(0)
		// It catches up each time, so that the next cut has a connection to break.
		awaitCatchUp(watcher, c.Events())
	}

	instances := c.Settled("web", 4)
	stored := c.Events()
	seen := awaitCatchUp(watcher, stored)
	equal(t, "the events", seen, stored)
	v := view{}
	for i, event := range seen {
		if event.Seq != seen[0].Seq+i {
			t.Fatalf("event %d follows event %d", event.Seq, seen[i-1].Seq)
		}
		v.apply(event)
	}
	equal(t, "instances in the watcher's view", len(v), len(instances))
	for _, i := range instances {
		e := v[i.ID]
		equal(t, "the watcher's view of "+i.ID,
			fmt.Sprintln(e.App, e.Index, e.Cell, e.Revision, e.State, e.Role, e.Ready),
			fmt.Sprintln(i.App, i.Index, i.Cell, i.Revision, i.State, i.Role, i.Ready))
	}
	servedBy(t, load, instances...)
	load.Clean()

	// A cursor that this store cannot have given out is never taken for "no news".
	c.Start("events", "--follow", "--since", strconv.Itoa(len(stored)+1000)).Exits(1).Says("resync")
}

// awaitCatchUp returns as many of a watcher's events as there are stored ones.
func awaitCatchUp(watcher *cluster.Command, stored []cluster.Event) []cluster.Event {
	watcher.Says(fmt.Sprintf(`"seq":%d,`, stored[len(stored)-1].Seq))
	seen := cluster.DecodeLines[cluster.Event](watcher)
	return seen[:min(len(seen), len(stored))]
}

func TestASilentCellsInstanceIsASuspectUntilItIsReplacedOrReturns(t *testing.T) {
	c, front := machines(t)
	a := c.Cell("a")
	replaced, kept := c.App("replaced", 1), c.App("kept", 1)
	c.Apply(replaced, kept)
	old, survivor := c.Settled("replaced", 1)[0], c.Settled("kept", 1)[0]
	c.Cell("b")
	replacedLoad, keptLoad := front.Load(replaced), front.Load(kept)

	c.Set(steer.Stall, "kept")
	a.Link.Freeze()
	c.AwaitEvent("instance.suspect", old.ID)
	equal(t, "the cell's state", c.Cells()["a"].State, "lost")
	replacement := c.AwaitInstance("replaced", func(i cluster.Instance) bool { return i.Cell == "b" && i.Ready })
	awaitServedBy(c, replacedLoad, replacement)
	// A suspect whose replacement is not ready stays routed.
	spare := c.AwaitInstance("kept", starting)
	c.Run("status", "kept").Says("cell a is silent")
	servedBy(t, keptLoad, survivor)

	a.Link.Heal()
	equal(t, "what is left of the one", ids(c.Settled("replaced", 1)...), ids(replacement))
	equal(t, "what is left of the other", ids(c.Settled("kept", 1)...), ids(survivor))
	equal(t, "the cell's state", c.Cells()["a"].State, "up")
	unroutedBeforeSignal(t, c, old, spare)
	undisturbed(t, c, survivor, replacement)
	checkSlots(t, c.Events())
	replacedLoad.Clean()
	keptLoad.Clean()
}

func TestForgettingADeadCellLetsARecreatedAppMoveOn(t *testing.T) {
	c, front := machines(t)
	a := c.Cell("a")
	web := c.App("web", 1)
	web.Strategy = "recreate"
	c.Apply(web)
	old := c.Settled("web", 1)[0]
	c.Cell("b")
	c.Start("forget", "a").Exits(1).Says("was heard from", "drain it")

	a.Stop(syscall.SIGKILL)
	c.Kill(old.PID)
	c.AwaitEvent("cell.lost", "")
	c.Run("status", "web").Says("belay forget a")
	equal(t, "starts while the old instance might still run", len(c.Journal().Where(func(e journal.Entry) bool {
		return e.Kind == journal.Started
	})), 1)

	c.Run("forget", "a")
	now := c.Settled("web", 1)
	equal(t, "instances by cell", perCell(now), map[string]int{"b": 1})
	if cells := c.Cells(); len(cells) != 1 {
		t.Errorf("the cells are %+v, want only b", cells)
	}
	awaitServedBy(c, front.Load(web), now...)
}

func TestAKilledServerLosesNothingThatItAcknowledged(t *testing.T) {
	c := empty(t)
	server := c.Server()
	c.Cell("a")
	front := c.Router("front")
	web := c.App("web", 2)
	c.Apply(web)
	before := c.Settled("web", 2)
	load := front.Load(web)

	var acknowledged []string
	for round := range 3 {
		events := c.Events()
		writes := map[string]*cluster.Command{}
		for i := range 6 {
			name := fmt.Sprintf("app-%d-%d", round, i)
			writes[name] = c.Start("run", name, "--detach", "-n", "0", "--", "true")
		}
		// It dies just after one answer, with other writes on their way.
		writes[fmt.Sprintf("app-%d-1", round)].Exits(0)
		server.Stop(syscall.SIGKILL)
		for name, write := range writes {
			if write.Wait() == 0 {
				acknowledged = append(acknowledged, name)
			}
		}
		servedBy(t, load, before...)

		server.Start()
		type app struct{ Name string }
		apps := cluster.Query[[]app](c, "apps")
		for _, name := range acknowledged {
			if !slices.Contains(apps, app{name}) {
				t.Errorf("%s was acknowledged, and is not among %v", name, apps)
			}
		}
		if now := c.Events(); len(now) <= len(events) || !reflect.DeepEqual(now[:len(events)], events) {
			t.Errorf("the events after the kill do not continue those before:\n%v\n%v", events, now)
		}
	}
	undisturbed(t, c, before...)

	// A deploy carries on too, and so does the command that waits for it.
	c.Set(steer.Stall, "web")
	deploy := c.Start("apply", "-f", c.Manifest(web.Next())).Says("starting on a")
	server.Stop(syscall.SIGKILL)
	c.Clear(steer.Stall, "web")
	server.Start()
	deploy.Exits(0)
	equal(t, "instances by revision", perRevision(c.Settled("web", 2)), map[int]int{2: 2})
	unroutedBeforeSignal(t, c, before...)
	load.Clean()
}

func TestAnInstanceThatIsNotLiveIsUnroutedBeforeItsSignal(t *testing.T) {
	c, front := machines(t, "a")
	web := c.App("web", 2)
	web.Live = cluster.Probe{HTTP: "/live", Every: "100ms", Failures: 2}
	c.Apply(web)
	before := c.Settled("web", 2)
	sick := before[0]
	load := front.Load(web)

	// For as long as the router cannot know, the signal has to wait.
	front.Link.Freeze()
	c.Set(steer.Unlive, sick.ID)
	c.AwaitInstance("web", func(i cluster.Instance) bool { return i.Index == 0 && i.ID != sick.ID && i.Ready })
	servedBy(t, load, before...)
	undisturbed(t, c, sick)

	front.Link.Heal()
	unroutedBeforeSignal(t, c, sick)
	equal(t, "the slot's crashes", c.Settled("web", 2)[0].Crashes, 1)
	if crash := c.Status("web").LastCrash; crash.Instance != sick.ID || !strings.Contains(crash.Reason, "503") {
		t.Errorf("the last crash does not name the probe's failure: %+v", crash)
	}
	undisturbed(t, c, before[1])
	load.Clean()
}

func TestCrashesBackOffAndARestartForgetsThem(t *testing.T) {
	c, up := oneMachine(t)
	web := c.App("web", 1)
	web.OnCrash.Backoff = "1s"
	c.Apply(web)
	c.Set(steer.Crash, "web")
	c.Kill(c.Settled("web", 1)[0].PID)
	c.AwaitInstance("web", func(i cluster.Instance) bool { return i.Crashes >= 5 })
	c.Clear(steer.Crash, "web")
	if crashes := c.Settled("web", 1)[0].Crashes; crashes < 5 {
		t.Errorf("the count of crashes fell to %d", crashes)
	}
	crash := c.Status("web").LastCrash
	equal(t, "the last crash", fmt.Sprint(crash.ExitCode, crash.Output),
		fmt.Sprint(steer.CrashCode, []string{steer.CrashWords}))

	// The waits are from the commit of a crash to the one that starts the next instance.
	var waits []time.Duration
	var crashed time.Time
	for _, event := range c.Events() {
		if event.Type == "instance.crashed" {
			crashed = event.Time
		} else if event.Type == "instance.starting" && !crashed.IsZero() {
			waits, crashed = append(waits, event.Time.Sub(crashed)), time.Time{}
		}
	}
	if len(waits) < 5 || waits[0] != 0 || waits[1] != 0 || waits[2] < time.Second || waits[3] < 2*time.Second ||
		waits[4] < 4*time.Second {
		t.Errorf("the waits are %v, want none twice, and then at least 1s, 2s and 4s", waits)
	}

	c.Run("restart", "web")
	now := c.Settled("web", 1)[0]
	equal(t, "crashes after a restart", now.Crashes, 0)
	equal(t, "the instance that answers", up.Get(web.URL("/")).Instance, now.ID)
}
