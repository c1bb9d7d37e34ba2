package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/member/witness"
)

func TestNoHookRunsUntilEveryMemberIsReadyAtTheNewRevision(t *testing.T) {
	c, front := machines(t, "a", "b", "c")
	db := c.StatefulApp("db", 3, 2).WithHook("created", "create").WithHook("rebalance", "rollout")
	whole := fromNow(c, "db")
	old := create(c, db)
	equal(t, "members by cell", perCell(old), map[string]int{"a": 1, "b": 1, "c": 1})
	load := front.Load(db.App)

	// The guard holds the rollout before each restart, when all three are ready.
	for index := range 3 {
		c.Set(witness.Refuse(witness.MayStop), slot(index))
	}
	rollout := fromNow(c, "db")
	db = db.WithFile(witness.Conf, "2")
	c.Deploy(db.WithFile(witness.Plugins, "2"), "--detach").Exits(0)
	for index := 2; index >= 0; index-- {
		refusals := len(rollout.awaitRuns(witness.MayStop, index, 1))
		if index == 0 {
			// The two that have restarted have the hook pending. The last will boot with this file.
			c.Deploy(db.WithFile(witness.Plugins, "3"), "--detach").Exits(0)
			awaitWaiting(c, witness.SetPlugins, "held")
		}
		rollout.awaitRuns(witness.MayStop, index, refusals+1)
		equal(t, "the members that are ready between two restarts", c.Status("db").Ready, 3)
		c.Clear(witness.Refuse(witness.MayStop), slot(index))
	}
	c.Deploy(db.WithFile(witness.Plugins, "3")).Exits(0)

	rollout.is(t, restarts(2, 1, 0), each(witness.SetPlugins, 1, 2), each("rebalance", 0))
	equal(t, "the runs of the hook for creation", len(whole.runs("created")), 1)
	now := c.Settled("db", 3)
	haveApplied(t, c, now, "2", "3")
	for index := range now {
		succeeds(t, c, now[index], old[index])
	}
	unroutedBeforeSignal(t, c, old...)
	load.Clean()
}

func TestAHookIsStillPendingAfterTheServerIsKilled(t *testing.T) {
	c := empty(t)
	server, cell, front := c.Server(), c.Cell("a"), c.Router("front")
	db := c.StatefulApp("db", 3, 2).WithHook("rebalance", "rollout")
	old := create(c, db)
	load := front.Load(db.App)

	// The server dies with the hook on its way to the cell.
	sent := fromNow(c, "db")
	cell.Link.Freeze()
	c.Deploy(db.WithFile(witness.Plugins, "2"), "--detach").Exits(0)
	server.Stop(syscall.SIGKILL)
	cell.Link.Cut()
	cell.Link.Heal()
	sent.is(t)
	server.Start()
	c.Deploy(db.WithFile(witness.Plugins, "2")).Exits(0)
	sent.is(t, each(witness.SetPlugins, 0, 1, 2))
	haveApplied(t, c, old, "1", "2")

	// It dies with the hook held back.
	held := fromNow(c, "db")
	c.Set(steer.Unready, old[1].ID)
	c.AwaitEvent("instance.unready", old[1].ID)
	c.Deploy(db.WithFile(witness.Plugins, "3"), "--detach").Exits(0)
	server.Stop(syscall.SIGKILL)
	server.Start()
	awaitWaiting(c, witness.SetPlugins, "held")
	held.is(t)
	c.Clear(steer.Unready, old[1].ID)
	c.Deploy(db.WithFile(witness.Plugins, "3")).Exits(0)
	held.is(t, each(witness.SetPlugins, 0, 1, 2))
	haveApplied(t, c, old, "1", "3")
	undisturbed(t, c, old...)
	load.Clean()
}

func TestAHandEditIsPutBackAndNothingRestarts(t *testing.T) {
	c, front := machines(t)
	cell := c.Cell("a")
	db := c.StatefulApp("db", 2, 2)
	db.Files["certs/ca"] = cluster.MemberFile{Content: "for ${BELAY_ADDRESS}"}
	old := create(c, db)
	db = db.WithFile(witness.Plugins, "2") // What is put back must be this, and not what it booted with.
	c.Deploy(db).Exits(0)
	load := front.Load(db.App)
	after := fromNow(c, "db")

	state := c.Ask(old[0])
	path := func(name string) string { return filepath.Join(state.Files, name) }
	hosts, err := os.ReadFile(path("hosts"))
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{
		witness.Conf:    "1",
		witness.Plugins: "2",
		"certs/ca":      "for " + state.Address,
		"hosts":         string(hosts),
	}
	edit := func() {
		// The first two keep their length.
		for name, content := range map[string]string{
			witness.Conf:    "x",
			witness.Plugins: "x",
			"hosts":         want["hosts"] + "127.0.0.1 mine\n",
		} {
			err := errors.Join(os.WriteFile(path(name+"~"), []byte(content), 0o600),
				os.Rename(path(name+"~"), path(name)))
			if err != nil {
				t.Fatal(err)
			}
		}
		if err := os.RemoveAll(path("certs")); err != nil {
			t.Fatal(err)
		}
	}
	awaitRepair := func() {
		began := time.Now()
		c.Await(func() error {
			for name, content := range want {
				if got, err := os.ReadFile(path(name)); err != nil || string(got) != content {
					return errors.Join(fmt.Errorf("%s has %q, want %q", name, got, content), err)
				}
			}
			return nil
		})
		t.Logf("the files were back after %s", time.Since(began).Round(time.Millisecond))
	}

	edit()
	awaitRepair()
	cell.Stop(syscall.SIGKILL)
	edit()
	cell.Start()
	awaitRepair()

	c.Deploy(db).Exits(0).Says("unchanged")
	after.is(t)
	undisturbed(t, c, old...)
	load.Clean()
}

func TestAHookHoldsEveryStopUntilItsTimeoutAndIsStillPending(t *testing.T) {
	c, up := oneMachine(t)
	db := c.StatefulApp("db", 2, 1)
	db.Hooks[witness.SetPlugins] = cluster.Hook{Command: cluster.Ctl(witness.SetPlugins), RunOn: "each", Timeout: "4s"}
	old := create(c, db)
	load := up.Load(db.App)

	// This switch stays on, so only a kill ends the hook and its child. Each member checks that both have gone.
	c.Set(witness.Hang(witness.SetPlugins), old[0].ID)
	story := fromNow(c, "db")
	c.Deploy(db.WithFile(witness.Plugins, "2"), "--detach").Exits(0)
	first := story.awaitRuns(witness.SetPlugins, 0, 1)[0]
	awaitWaiting(c, witness.SetPlugins, "took over 4s")
	c.AwaitExit(first.PID)

	story.awaitRuns(witness.SetPlugins, 0, 2)
	c.Run("restart", "db/1", "--detach")
	c.AwaitInstance("db", func(i cluster.Instance) bool { return i.Index == 1 && i.ID != old[1].ID && i.Ready })
	c.Clear(witness.Hang(witness.SetPlugins), old[0].ID)
	c.Deploy(db.WithFile(witness.Plugins, "2")).Exits(0)
	story.is(t, restarts(1), each(witness.SetPlugins, 0))
	haveApplied(t, c, c.Settled("db", 2), "1", "2")
	undisturbed(t, c, old[0])
	load.Clean()
}

func TestAHookWhoseAgentIsKilledEndsBeforeAnythingStopsAndRunsAgain(t *testing.T) {
	c, front := machines(t)
	cells := map[string]*cluster.Daemon{"a": c.Cell("a"), "b": c.Cell("b")}
	db := c.StatefulApp("db", 2, 1)
	old := create(c, db)
	load := front.Load(db.App)

	c.Set(witness.Hang(witness.SetPlugins), old[0].ID)
	story := fromNow(c, "db")
	c.Deploy(db.WithFile(witness.Plugins, "2"), "--detach").Exits(0)
	first := story.awaitRuns(witness.SetPlugins, 0, 1)[0]
	restart := c.Start("restart", "db/1").Says("once the hook has ended")
	cells[old[0].Cell].Stop(syscall.SIGKILL)
	servedBy(t, load, old...)
	story.is(t)

	cells[old[0].Cell].Start()
	c.AwaitExit(first.PID)
	story.awaitRuns(witness.SetPlugins, 0, 2)
	story.is(t, restarts(1))

	// This run is for the file as it was, so its success does not pay for the next.
	deploy := c.Deploy(db.WithFile(witness.Plugins, "3"))
	c.Await(func() error {
		if revision := c.Status("db").Revision; revision != 3 {
			return fmt.Errorf("the revision is %d", revision)
		}
		return nil
	})
	c.Clear(witness.Hang(witness.SetPlugins), old[0].ID)
	deploy.Exits(0)
	restart.Exits(0)
	story.is(t, restarts(1), each(witness.SetPlugins, 0, 0, 1))
	haveApplied(t, c, c.Settled("db", 2), "1", "3")
	undisturbed(t, c, old[0])
	load.Clean()
}
