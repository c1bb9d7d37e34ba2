package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func TestDrainingTheCellOfAnOnlyInstanceIsClean(t *testing.T) {
	c, front := machines(t, "a")
	web := c.App("web", 1)
	c.Apply(web)
	old := c.Settled("web", 1)[0]
	c.Cell("b")
	load := front.Load(web)

	c.Run("drain", "a")
	if cluster.Alive(old.PID) {
		t.Error("drain returned before the old instance had exited")
	}
	equal(t, "instances by cell", perCell(c.PS("web")), map[string]int{"b": 1})
	equal(t, "the cell's state", c.Cells()["a"].State, "drained")
	unroutedBeforeSignal(t, c, old)
	load.Clean()
}

func TestADrainWhoseReplacementCrashesKeepsTheOldInstance(t *testing.T) {
	c, front := machines(t, "a")
	web := c.App("web", 1)
	c.Apply(web)
	old := c.Settled("web", 1)[0]
	c.Cell("b")
	load := front.Load(web)

	c.Set(steer.Crash, "web")
	why := []string{"crashed 3 times", fmt.Sprint("code ", steer.CrashCode), "the old instance keeps serving"}
	drain := c.Start("drain", "a").Says(why...)
	c.Start("drain", "a", "--timeout", "5s").Exits(3).Says(why...)

	if !drain.Running() {
		t.Errorf("the drain has given up: %s", drain)
	}
	equal(t, "the cell's state", c.Cells()["a"].State, "draining")
	equal(t, "the crash's output", c.Status("web").LastCrash.Output, []string{steer.CrashWords})
	servedBy(t, load, old)
	undisturbed(t, c, old)
	load.Clean()
}

func TestADrainWithNoRoomSaysSoAndFinishesWhenACellJoins(t *testing.T) {
	c, front := machines(t)
	c.Cell("a", "--memory", "1G")
	c.Cell("small", "--memory", "256M")
	web := c.App("web", 1)
	web.Memory = "512M"
	c.Apply(web)
	old := c.Settled("web", 1)[0]
	load := front.Load(web)

	const shortage = "1 cell has less than 512M of memory free"
	drain := c.Start("drain", "a").Says(shortage)
	waiting := c.AwaitInstance("web", func(i cluster.Instance) bool { return i.State == "pending" })
	found, began := c.AwaitEvent("instance.unplaced", waiting.ID), c.AwaitEvent("cell.cordoned", "")
	if !found.Time.Equal(began.Time) {
		t.Errorf("the shortage was found %s after the commit that began the drain", found.Time.Sub(began.Time))
	}
	if why := strings.Join(c.Status("web").Waiting, "\n"); !strings.Contains(why, shortage) {
		t.Errorf("status does not name the shortage: %q", why)
	}
	servedBy(t, load, old)
	undisturbed(t, c, old)

	c.Cell("roomy", "--memory", "1G")
	drain.Exits(0)
	equal(t, "instances by cell", perCell(c.PS("web")), map[string]int{"roomy": 1})
	unroutedBeforeSignal(t, c, old)
	load.Clean()
}

func TestDrainingTheCellOfAStartingReplacementMovesOnlyThat(t *testing.T) {
	c, front := machines(t, "a")
	web := c.App("web", 1)
	c.Apply(web)
	old := c.Settled("web", 1)[0]
	c.Cell("b")
	load := front.Load(web)

	c.Set(steer.Stall, "web")
	first := c.Start("drain", "a")
	abandoned := c.AwaitInstance("web", starting)
	equal(t, "the replacement's cell", abandoned.Cell, "b")
	c.Cell("c")
	c.Run("drain", "b")
	if cluster.Alive(abandoned.PID) {
		t.Error("the replacement still runs on the drained cell")
	}
	replacement := c.AwaitInstance("web", starting)
	equal(t, "the next replacement's cell", replacement.Cell, "c")
	servedBy(t, load, old)
	undisturbed(t, c, old)

	c.Clear(steer.Stall, "web")
	first.Exits(0)
	equal(t, "the instances", ids(c.Settled("web", 1)...), ids(replacement))
	checkSlots(t, c.Events())
	load.Clean()
}

func TestRebalanceFillsAnUncordonedCellAndLosesNothing(t *testing.T) {
	c, front := machines(t, "a", "b")
	web := c.App("web", 4)
	c.Apply(web)
	load := front.Load(web)

	c.Run("drain", "b")
	c.Run("uncordon", "b")
	before := c.Settled("web", 4)
	equal(t, "instances by cell before", perCell(before), map[string]int{"a": 4})

	c.Run("rebalance")
	after := c.Settled("web", 4)
	equal(t, "instances by cell after", perCell(after), map[string]int{"a": 2, "b": 2})
	equal(t, "instances in all, of which two are new", len(ids(append(before, after...)...)), 6)

	c.Run("rebalance")
	equal(t, "the instances after a second rebalance", c.PS("web"), after)
	load.Clean()
}
