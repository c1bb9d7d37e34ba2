package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/member/witness"
)

// create applies a stateful app, and returns its members once they all reach each other.
func create(c *cluster.Cluster, app cluster.StatefulApp) []cluster.Instance {
	c.Deploy(app).Exits(0)
	members := c.Settled(app.Name, app.Instances)
	c.AwaitMesh(members...)
	return members
}

// slot is the target of a switch for one of db's members.
func slot(index int) string { return steer.Slot("db", strconv.Itoa(index)) }

// chapter is the part of an app's journal that follows some moment.
type chapter struct {
	c    *cluster.Cluster
	app  string
	from int
}

func fromNow(c *cluster.Cluster, app string) chapter { return chapter{c, app, len(c.Witnessed(app))} }

func (ch chapter) entries() []witness.Entry { return ch.c.Witnessed(ch.app)[ch.from:] }

// is checks the whole story so far.
func (ch chapter) is(t *testing.T, parts ...[]string) {
	t.Helper()
	equal(t, "the story of "+ch.app, strings.Join(cluster.Story(ch.entries()), "; "),
		strings.Join(slices.Concat(parts...), "; "))
}

// runs lists those of a command that have begun.
func (ch chapter) runs(command string) []witness.Entry {
	return slices.DeleteFunc(ch.entries(), func(e witness.Entry) bool {
		return e.Kind != witness.Began || e.Command != command
	})
}

// awaitRuns returns a command's runs on a member, once n have begun.
func (ch chapter) awaitRuns(command string, index, n int) (runs []witness.Entry) {
	ch.c.Await(func() error {
		runs = slices.DeleteFunc(ch.runs(command), func(e witness.Entry) bool { return e.Index != index })
		if len(runs) < n {
			return fmt.Errorf("%s has run %d times on %s/%d, and not %d", command, len(runs), ch.app, index, n)
		}
		return nil
	})
	return runs
}

// each has a line of a story for each index.
func each(what string, indices ...int) (lines []string) {
	for _, index := range indices {
		lines = append(lines, fmt.Sprint(what, " ", index))
	}
	return lines
}

func stops(index int, reason string) []string {
	lines := []string{fmt.Sprint("may_stop ", index, " ", reason)}
	if reason == "remove" {
		lines = append(lines, fmt.Sprint("before_remove ", index, " ", reason))
	}
	return append(lines, fmt.Sprint("before_stop ", index, " ", reason), fmt.Sprint("sigterm ", index))
}

func boots(index int) []string { return append(each("started", index), each("ready", index)...) }

func restarts(indices ...int) (lines []string) {
	for _, index := range indices {
		lines = slices.Concat(lines, stops(index, "restart"), boots(index))
	}
	return lines
}

// awaitWaiting waits until db's status gives a reason that has all of these texts.
func awaitWaiting(c *cluster.Cluster, texts ...string) {
	c.Await(func() error {
		reasons := c.Status("db").Waiting
		for _, reason := range reasons {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(reason, text) }) {
				return nil
			}
		}
		return fmt.Errorf("status has no reason with %q, only %q", texts, reasons)
	})
}

// haveApplied checks what the members themselves say that they run with.
func haveApplied(t *testing.T, c *cluster.Cluster, members []cluster.Instance, conf, plugins string) {
	t.Helper()
	for _, member := range members {
		state := c.Ask(member)
		equal(t, fmt.Sprintf("the conf and plugins of member %d", member.Index), []string{state.Conf, state.Plugins},
			[]string{conf, plugins})
	}
}

// succeeds checks that a member has the cell, port and data of the first that ran on its volume.
func succeeds(t *testing.T, c *cluster.Cluster, now, first cluster.Instance) {
	t.Helper()
	if now.ID == first.ID {
		t.Errorf("member %d is still the instance %s", now.Index, now.ID)
	}
	equal(t, fmt.Sprintf("the cell, address and first boot of member %d", now.Index),
		[]string{now.Cell, now.Address, c.Ask(now).Boots[0]}, []string{first.Cell, first.Address, first.ID})
}

func TestScalingRestartsNoOtherMember(t *testing.T) {
	c, front := machines(t, "a", "b")
	db := c.StatefulApp("db", 3, 2).WithHook("grown", "scale_up").WithHook("rebalance", "rollout")
	first := create(c, db)
	load := front.Load(db.App)

	up := fromNow(c, "db")
	c.Run("scale", "db", "5")
	all := c.Settled("db", 5)
	c.AwaitMesh(all...)
	awaitServedBy(c, load, all...)
	equal(t, "the runs of the hook for a scale-up", len(up.runs("grown")), 1)

	down := fromNow(c, "db")
	c.Set(witness.Refuse(witness.BeforeRemove), slot(4))
	scale := c.Start("scale", "db", "3")
	down.awaitRuns(witness.BeforeRemove, 4, 2)
	awaitWaiting(c, "db/4", witness.RefuseWords)
	undisturbed(t, c, all...)
	c.Clear(witness.Refuse(witness.BeforeRemove), slot(4))
	scale.Exits(0)
	unroutedBeforeSignal(t, c, all[3:]...)
	down.is(t, stops(4, "remove"), stops(3, "remove"))
	equal(t, "the volumes", volumes(c), []string{"0 used", "1 used", "2 used", "3 unused", "4 unused"})

	c.Run("scale", "db", "4")
	succeeds(t, c, c.Settled("db", 4)[3], all[3])
	equal(t, "the runs of the hook for a rollout", len(up.runs("rebalance")), 0)
	undisturbed(t, c, first...)
	load.Clean()
}

func TestABadRevisionBreaksOneMemberAndARollbackMendsIt(t *testing.T) {
	c, up := oneMachine(t)
	db := c.StatefulApp("db", 3, 2)
	old := create(c, db)
	load := up.Load(db.App)

	bad := fromNow(c, "db")
	c.Deploy(db.WithFile(witness.Conf, witness.BadConf).WithFile(witness.Plugins, "2")).Exits(1).Says(witness.BadWords)
	c.AwaitInstance("db", func(i cluster.Instance) bool {
		return i.State == "crashed" && i.Index == 2 && i.Revision == 2
	})
	c.Run("status", "db").Says(witness.BadWords)
	servedBy(t, load, old[:2]...)
	equal(t, "the revision, which does not go back unasked", c.Status("db").Revision, 2)

	// A guard could never pass on a member that does not run.
	c.Set(witness.Refuse(witness.MayStop), "db")
	c.Run("rollback", "db")
	now := c.Settled("db", 3)
	equal(t, "the story, without its repeats",
		slices.Compact(cluster.Story(bad.entries())), slices.Concat(stops(2, "restart"), boots(2)))
	succeeds(t, c, now[2], old[2])
	haveApplied(t, c, now, "1", "1")
	undisturbed(t, c, old[:2]...)
	load.Clean()
}

func TestAGuardThatKeepsRefusingStopsNothing(t *testing.T) {
	c, up := oneMachine(t)
	db := c.StatefulApp("db", 3, 2)
	db.App = db.With(steer.ExitAfter, "300ms") // A successor that came early would find the volume locked.
	old := create(c, db)
	load := up.Load(db.App)

	c.Set(witness.Refuse(witness.MayStop), "db")
	held := fromNow(c, "db")
	deploy := c.Deploy(db.WithFile(witness.Conf, "2")).Says(witness.RefuseWords)
	held.awaitRuns(witness.MayStop, 2, 3)
	c.Run("status", "db").Says("db/2", "may_stop", witness.RefuseWords)
	c.Run("exec", "db/2", "--", "sh", "-c", `cat "$BELAY_VOLUME/boots"`).Says(old[2].ID)
	servedBy(t, load, old...)
	undisturbed(t, c, old...)
	held.is(t)

	c.Clear(witness.Refuse(witness.MayStop), "db")
	deploy.Exits(0)
	held.is(t, restarts(2, 1, 0))
	unroutedBeforeSignal(t, c, old...)
	load.Clean()
}

func TestAMemberThatNeverStartedIsDroppedWithoutCeremony(t *testing.T) {
	c, front := machines(t)
	c.Cell("a", "--memory", "1G")
	db := c.StatefulApp("db", 3, 2)
	db.Memory = "256M"
	old := create(c, db)
	load := front.Load(db.App)
	whole := fromNow(c, "db")
	commands := []string{witness.MayStop, witness.BeforeRemove, witness.BeforeStop}
	for _, command := range commands {
		c.Set(witness.Refuse(command), "db")
	}
	thereAndBack := func(stuck func(cluster.Instance) bool) {
		t.Helper()
		c.Run("scale", "db", "4", "--detach")
		c.AwaitInstance("db", func(i cluster.Instance) bool { return i.Index == 3 && stuck(i) })
		c.Run("scale", "db", "3")
		equal(t, "the members", ids(c.Settled("db", 3)...), ids(old...))
		equal(t, "the app's state", c.Status("db").State, "ready")
	}

	c.Set(steer.Crash, slot(3))
	thereAndBack(func(i cluster.Instance) bool { return i.State == "crashed" })
	c.Clear(steer.Crash, slot(3))

	c.Set(steer.Stall, slot(3))
	thereAndBack(starting)

	filler := c.App("filler", 1)
	filler.Memory = "256M"
	c.Apply(filler)
	thereAndBack(func(i cluster.Instance) bool { return i.State == "pending" })

	for _, command := range commands {
		equal(t, "the runs of "+command, len(whole.runs(command)), 0)
	}
	for _, e := range whole.entries() {
		if e.Kind == journal.Started && cluster.Alive(e.PID) {
			t.Errorf("%s/%d still runs as PID %d", e.App, e.Index, e.PID)
		}
	}
	undisturbed(t, c, old...)
	load.Clean()
}

func TestAMemberThatHasJoinedIsRemovedProperlyEvenIfItKeepsCrashing(t *testing.T) {
	c, _ := oneMachine(t)
	old := create(c, c.StatefulApp("db", 2, 1))
	c.Set(steer.Crash, slot(1))
	c.Run("restart", "db/1", "--detach")
	c.AwaitInstance("db", func(i cluster.Instance) bool { return i.Index == 1 && i.State == "crashed" })

	down := fromNow(c, "db")
	c.Run("scale", "db", "1")
	down.is(t, []string{"before_remove 1 remove"})
	equal(t, "the members", ids(c.Settled("db", 1)...), ids(old[0]))
	undisturbed(t, c, old[0])
}

func TestStopOrderChoosesWhichMembersRestartAndWhen(t *testing.T) {
	c, up := oneMachine(t)
	db := c.StatefulApp("db", 4, 2)
	db.StopOrder = cluster.Ctl(witness.StopOrder, "1", "3", "0,2")
	old := create(c, db)
	load := up.Load(db.App)

	rollout := fromNow(c, "db")
	c.Set(witness.Refuse(witness.StopOrder), "db")
	deploy := c.Deploy(db.WithFile(witness.Conf, "2"))
	awaitWaiting(c, "stop_order", witness.RefuseWords)
	rollout.is(t)

	// The last two are named together, so neither waits for the other.
	for _, index := range []int{0, 2} {
		c.Set(witness.Hang(witness.MayStop), slot(index))
	}
	c.Clear(witness.Refuse(witness.StopOrder), "db")
	rollout.awaitRuns(witness.MayStop, 0, 1)
	rollout.awaitRuns(witness.MayStop, 2, 1)
	rollout.is(t, []string{"stop_order of 0 1 2 3"}, restarts(1), []string{"stop_order of 0 2 3"}, restarts(3),
		[]string{"stop_order of 0 2"})
	for _, index := range []int{0, 2} {
		c.Clear(witness.Hang(witness.MayStop), slot(index))
	}
	deploy.Exits(0)
	haveApplied(t, c, c.Settled("db", 4), "2", "1")
	unroutedBeforeSignal(t, c, old...)
	load.Clean()
}

func TestStatusShowsTheLastWordsOfAMembersProbe(t *testing.T) {
	c, _ := machines(t)
	c.Cell("a")
	db := c.StatefulApp("db", 1, 1)
	db.Ready = cluster.Probe{
		Command: []string{"sh", "-c", `printf 'checking\nthe index is \033[1mcold\n\n' >&2; exit 1`},
		Timeout: "30s",
	}
	c.Deploy(db, "--detach").Exits(0)
	c.Await(func() error {
		said := c.Run("status", "db").Stdout()
		if !strings.Contains(said, "the index is") || strings.Contains(said, "\033") ||
			strings.Contains(said, "checking") {
			return fmt.Errorf("the status is %q", said)
		}
		return nil
	})
}
