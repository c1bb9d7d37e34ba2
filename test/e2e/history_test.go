package e2e

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

// copyFolder copies that of a database which is stopped. The function that it returns puts the copy back.
func copyFolder(t *testing.T, dir string) (rollBack func()) {
	t.Helper()
	saved := filepath.Join(t.TempDir(), "saved")
	copyAll := func(from, to string) {
		t.Helper()
		if err := os.RemoveAll(to); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command("cp", "-a", from, to).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	copyAll(dir, saved)
	return func() { copyAll(saved, dir) }
}

func signalAll(t *testing.T, signal syscall.Signal, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if err := syscall.Kill(pid, signal); err != nil {
			t.Fatal(err)
		}
	}
}

// awaitUnknown waits until `belay ps` shows these instances as unknown, and no others.
func awaitUnknown(c *cluster.Cluster, instances ...cluster.Instance) {
	c.Await(func() error {
		unknown := slices.DeleteFunc(cluster.Query[[]cluster.Instance](c, "ps"), func(i cluster.Instance) bool {
			return i.Role != "unknown"
		})
		if fmt.Sprint(ids(unknown...)) != fmt.Sprint(ids(instances...)) {
			return fmt.Errorf("the unknown instances are %+v, not %+v", unknown, instances)
		}
		return nil
	})
}

func TestAStoreThatIsRolledBackKeepsWhatItHasLostAndSaysSo(t *testing.T) {
	c := empty(t)
	server := c.Server()
	cell, router := c.Cell("a"), c.Router("front")
	web, jobs := c.App("web", 2), c.App("jobs", 1)
	c.Apply(web, jobs)
	kept, replaced := c.Settled("web", 2), c.Settled("jobs", 1)
	load := router.Load(web)
	watcher := c.Start("events", "-f").Says("revision.proven")

	// An ordinary restart loses nothing, and the watcher goes on.
	server.Stop(syscall.SIGTERM)
	rollBack := copyFolder(t, server.Dir)
	server.Start()
	cell.Stop(syscall.SIGTERM)
	cell.Start()
	c.Run("restart", "jobs")
	c.AwaitExit(pids(replaced...)...)
	c.Apply(c.App("late", 1))
	lost := append(c.Settled("jobs", 1), c.Settled("late", 1)...)
	watcher.Says("late/0")
	later := c.Cell("b", "--tag", "b")
	unplaceable := c.App("waits", 1)
	unplaceable.Tags = []string{"nowhere"}
	waiter := c.Start("apply", "-f", c.Manifest(unplaceable)).Says("fits nowhere")

	// The new commits get the numbers of the lost ones before either command is back.
	signalAll(t, syscall.SIGSTOP, watcher.PID(), waiter.PID())
	newest := len(c.Events())
	server.Stop(syscall.SIGTERM)
	rollBack()
	server.Start()
	awaitUnknown(c, lost...)
	for len(c.Events()) <= newest {
		c.Run("scale", "web", "2")
		c.Run("pause", "web")
		c.Run("resume", "web")
	}
	signalAll(t, syscall.SIGCONT, watcher.PID(), waiter.PID())
	watcher.Exits(1).Says("events were lost", "To resync")
	waiter.Exits(1).Says("has lost commits since operation")
	later.Exits(1).Says("restored to before it joined", "start it with a --token")

	successor := c.AwaitInstance("jobs", func(i cluster.Instance) bool {
		return i.Role == "current" && i.Ready && i.ID != replaced[0].ID
	})
	undisturbed(t, c, slices.Concat(kept, lost)...)
	c.Run("cells").Says("UNKNOWN")
	router.Refuses("http://late.test/", 404)

	c.Run("prune").Says("prune done")
	unroutedBeforeSignal(t, c, lost...)
	awaitUnknown(c)
	undisturbed(t, c, append(kept, successor)...)
	load.Clean()

	later.Start()
	equal(t, "the cell that joined again", c.Cells()["b"].State, "up")
}

func TestALeaderWhoseDatabaseGoesBackRunsNoTaskAgain(t *testing.T) {
	c := empty(t)
	db := c.Postgres()
	address, err := url.Parse(db.URL)
	if err != nil {
		t.Fatal(err)
	}
	c.Server("--db", db.URL)
	c.Cell("a")
	runs := filepath.Join(t.TempDir(), "runs")
	c.Run("drain", "a")
	task := c.Start("task", "run", "--", "sh", "-c", "echo ran >>"+runs)
	c.AwaitEvent("task.created", "")
	db.Crash()
	rollBack := copyFolder(t, filepath.Join(address.Query().Get("host"), "data"))
	db.Start()
	succeeds := func(args ...string) {
		c.Await(func() error {
			if command := c.Start(args...); command.Wait() != 0 {
				return fmt.Errorf("it fails: %s", command)
			}
			return nil
		})
	}
	succeeds("uncordon", "a")
	task.Exits(0)
	late := c.App("late", 1).With(steer.ExitAfter, "10m")
	late.StopTimeout = "10m"
	c.Apply(late)
	lost := c.Settled("late", 1)
	watcher := c.Start("events", "-f").Says("late/0")

	db.Crash()
	rollBack()
	db.Start()
	watcher.Exits(1).Says("events were lost") // Nothing has been written since.
	awaitUnknown(c, lost...)
	c.AwaitEvent("task.failed", "")
	undisturbed(t, c, lost...)

	drain := c.Start("drain", "a").Says("unknown to the server: " + lost[0].ID)
	c.AwaitEntry(lost[0].ID, journal.Sigterm)
	c.Kill(lost[0].PID)
	drain.Exits(0)
	if text, err := os.ReadFile(runs); err != nil || strings.Count(string(text), "ran") != 1 {
		t.Errorf("the task wrote %q, %v", text, err)
	}
}
