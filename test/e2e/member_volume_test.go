package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/member/witness"
)

// volumes has the index and state of each of db's.
func volumes(c *cluster.Cluster) (lines []string) {
	for _, v := range cluster.Query[[]cluster.Volume](c, "volume", "ls", "db") {
		lines = append(lines, fmt.Sprint(v.Index, " ", v.State))
	}
	slices.Sort(lines)
	return lines
}

func awaitVolumes(c *cluster.Cluster, want ...string) {
	c.Await(func() error {
		if got := volumes(c); !slices.Equal(got, want) {
			return fmt.Errorf("the volumes are %q, want %q", got, want)
		}
		return nil
	})
}

// volume is a member's, as belay names it and as its process sees it.
type volume struct{ id, dir string }

func volumeOf(t *testing.T, c *cluster.Cluster, member cluster.Instance) volume {
	t.Helper()
	for _, v := range cluster.Query[[]cluster.Volume](c, "volume", "ls") {
		if v.App == member.App && v.Index == member.Index && v.State == "used" {
			return volume{v.ID, c.Ask(member).Volume}
		}
	}
	t.Fatalf("%+v has no volume", member)
	return volume{}
}

// holds checks which instances have written to it. With none, it must be gone.
func (v volume) holds(t *testing.T, instances ...cluster.Instance) {
	t.Helper()
	if _, err := os.Stat(v.dir); len(instances) == 0 && !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s has not gone: %v", v.dir, err)
	}
	var want string
	for _, instance := range instances {
		want += instance.ID + "\n"
	}
	data, _ := os.ReadFile(filepath.Join(v.dir, "boots"))
	equal(t, "the data on "+v.id, string(data), want)
}

func TestALateDeleteSparesTheNewAppAndItsData(t *testing.T) {
	c, front := machines(t)
	cell := c.Cell("a")
	db := c.StatefulApp("db", 2, 2)
	first := create(c, db)
	data := []volume{volumeOf(t, c, first[0]), volumeOf(t, c, first[1])}
	status, err := cluster.API[struct{ App struct{ ID string } }](c, "GetStatus", `{"app": "db"}`)
	if err != nil || status.App.ID == "" {
		t.Fatalf("the app's ID is %q: %v", status.App.ID, err)
	}
	deletion := fmt.Sprintf(`{"app": "db", "id": %q}`, status.App.ID)
	refused := func(request, words string) {
		t.Helper()
		if _, err := cluster.API[struct{}](c, "Delete", request); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("the delete %s gave the error %v, want %q", request, err, words)
		}
	}

	if _, err := cluster.API[struct{}](c, "Delete", deletion); err != nil {
		t.Fatal(err)
	}
	c.AwaitEvent("app.deleted", "")
	c.AwaitExit(pids(first...)...)
	awaitVolumes(c, "0 unused", "1 unused")
	second := create(c, db)
	load := front.Load(db.App)
	refused(deletion, "created again")
	refused(`{"app": "db"}`, "must give its ID")
	c.Start("volume", "rm", data[0].id).Exits(1).Says("in use", "db/0")
	load.Clean()
	undisturbed(t, c, second...)
	for index := range second {
		succeeds(t, c, second[index], first[index])
		data[index].holds(t, first[index], second[index])
	}

	// The order to remove a volume reaches the cell only after its slot is wanted again.
	c.Run("delete", "db")
	cell.Link.Freeze()
	removal := c.Start("volume", "rm", data[1].id)
	awaitVolumes(c, "0 unused", "1 removing")
	deploy := c.Deploy(db)
	c.Await(func() error {
		if len(cluster.Query[[]cluster.Instance](c, "ps")) < 2 {
			return errors.New("the app has not been created again")
		}
		return nil
	})
	cell.Link.Heal()
	removal.Exits(0)
	deploy.Exits(0)
	third := c.Settled("db", 2)
	awaitVolumes(c, "0 used", "1 used")
	c.Start("volume", "rm", data[1].id).Exits(1).Says("no volume")
	data[0].holds(t, first[0], second[0], third[0])
	data[1].holds(t)
	volumeOf(t, c, third[1]).holds(t, third[1])
	undisturbed(t, c, third...)
}

func TestAMemberThatIsCutOffGetsNoSecondCopyUntilItsVolumeIsDiscarded(t *testing.T) {
	c, front := machines(t)
	cells := map[string]*cluster.Daemon{"a": c.Cell("a"), "b": c.Cell("b"), "c": c.Cell("c")}
	db := c.StatefulApp("db", 3, 2)
	old := create(c, db)
	c.Apply(c.App("web", 3))
	cut := old[1]
	data := volumeOf(t, c, cut)
	load := front.Load(db.App)

	story := fromNow(c, "db")
	cutOff := func() {
		cells[cut.Cell].Link.Cut()
		c.AwaitInstance("db", func(i cluster.Instance) bool { return i.ID == cut.ID && i.Role == "suspect" })
	}
	cutOff()
	// Once an App's instance has been replaced, the member would have been too.
	c.AwaitInstance("web", func(i cluster.Instance) bool { return i.Cell == cut.Cell && i.Role == "retiring" })
	cells[cut.Cell].Link.Heal()
	equal(t, "the members once the cell is back", c.Settled("db", 3), old)

	cutOff()
	c.Deploy(db.WithFile(witness.Plugins, "2"), "--detach").Exits(0)
	c.Run("restart", "db/1", "--detach")
	c.Run("drain", cut.Cell, "--detach")
	c.Start("forget", cut.Cell).Exits(1).Says("--discard-volume db/1")
	c.Start("volume", "rm", data.id).Exits(1).Says("in use")
	awaitWaiting(c, "db/1", "--discard-volume db/1")
	servedBy(t, load, old...)
	equal(t, "the members", ids(c.PS("db")...), ids(old...))
	story.is(t)

	c.GiveUp(cut)
	c.Run("drain", cut.Cell, "--discard-volume", "db/1", "--detach")
	next := c.AwaitInstance("db", func(i cluster.Instance) bool { return i.Index == 1 && i.ID != cut.ID && i.Ready })
	c.AwaitMesh(old[0], next, old[2])
	awaitServedBy(c, load, old[0], next, old[2])
	volumeOf(t, c, next).holds(t, next)
	c.Start("volume", "rm", data.id).Exits(1).Says("in use") // The old one still runs on it.

	cells[cut.Cell].Link.Heal()
	unroutedBeforeSignal(t, c, cut)
	c.Deploy(db.WithFile(witness.Plugins, "2")).Exits(0)
	haveApplied(t, c, c.Settled("db", 3), "1", "2")
	awaitVolumes(c, "0 used", "1 discarded", "1 used", "2 used")
	data.holds(t, cut)
	undisturbed(t, c, old[0], next, old[2])
	load.Clean()
}

func TestADrainedMemberWaitsWithItsVolumeUnlessThatIsDiscarded(t *testing.T) {
	c, front := machines(t, "a", "b", "c")
	db := c.StatefulApp("db", 3, 2)
	old := create(c, db)
	cell, data := old[0].Cell, volumeOf(t, c, old[0])
	load := front.Load(db.App)

	story := fromNow(c, "db")
	c.Set(witness.Refuse(witness.MayStop), "db")
	drain := c.Start("drain", cell).Says(witness.RefuseWords)
	undisturbed(t, c, old...)
	c.Clear(witness.Refuse(witness.MayStop), "db")
	drain.Exits(0)
	if cluster.Alive(old[0].PID) {
		t.Error("drain returned before the member had exited")
	}
	equal(t, "the cell's state", c.Cells()[cell].State, "drained")
	c.Deploy(db.WithFile(witness.Plugins, "2"), "--detach").Exits(0)
	awaitWaiting(c, "db/0", "belay uncordon "+cell)
	c.Start("volume", "rm", data.id).Exits(1).Says("in use")
	servedBy(t, load, old[1:]...)
	story.is(t, stops(0, "drain"))

	c.Run("uncordon", cell)
	back := c.PS("db")[0]
	equal(t, "the member's readiness when uncordon returns", back.Ready, true)
	succeeds(t, c, back, old[0])
	c.Deploy(db.WithFile(witness.Plugins, "2")).Exits(0)
	story.is(t, stops(0, "drain"), boots(0), each(witness.SetPlugins, 1, 2))

	move := fromNow(c, "db")
	c.Start("drain", cell, "--discard-volume", "db/1").Exits(1).Says("db/1")
	c.Run("drain", cell, "--discard-volume", "db/0")
	move.is(t, stops(0, "discard"), boots(0))
	moved := c.Settled("db", 3)[0]
	if moved.Cell == cell {
		t.Errorf("the member is still on %s", cell)
	}
	c.AwaitMesh(moved, old[1], old[2])
	data.holds(t, old[0], back)
	c.Run("volume", "rm", data.id)
	awaitVolumes(c, "0 used", "1 used", "2 used")
	data.holds(t)
	volumeOf(t, c, moved).holds(t, moved)
	unroutedBeforeSignal(t, c, old[0], back)
	undisturbed(t, c, old[1:]...)
	load.Clean()
}

func TestDrainingTheLastMemberNeedsAllowDowntime(t *testing.T) {
	c, _ := machines(t, "a", "b")
	old := create(c, c.StatefulApp("db", 1, 1))[0]

	story := fromNow(c, "db")
	c.Start("drain", old.Cell).Exits(1).Says("db", "--allow-downtime")
	c.Start("drain", old.Cell, "--discard-volume", "db/0").Exits(1).Says("--allow-downtime")
	equal(t, "the cell's state", c.Cells()[old.Cell].State, "up")
	undisturbed(t, c, old)

	c.Run("drain", old.Cell, "--allow-downtime")
	story.is(t, stops(0, "drain"))
	c.Run("uncordon", old.Cell)
	story.is(t, stops(0, "drain"), boots(0))
	succeeds(t, c, c.Settled("db", 1)[0], old)
}
