// Package e2e tests belay's promise from outside, with the real binary, real processes and real load.
package e2e

import (
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.Main(m)) }

// empty begins a parallel test in which nothing runs yet.
func empty(t *testing.T) *cluster.Cluster {
	t.Helper()
	t.Parallel()
	return cluster.New(t)
}

// oneMachine begins a parallel test under `belay up`.
func oneMachine(t *testing.T) (*cluster.Cluster, *cluster.Daemon) {
	t.Helper()
	c := empty(t)
	return c, c.Up()
}

// machines begins a parallel test with a server, a router and these cells, each a process of its own.
func machines(t *testing.T, cells ...string) (*cluster.Cluster, *cluster.Daemon) {
	t.Helper()
	c := empty(t)
	c.Server()
	for _, name := range cells {
		c.Cell(name)
	}
	return c, c.Router("front")
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// undisturbed checks that these instances still run as the same processes, and have had no signal.
func undisturbed(t *testing.T, c *cluster.Cluster, instances ...cluster.Instance) {
	t.Helper()
	now, entries := cluster.Query[[]cluster.Instance](c, "ps"), c.Journal()
	for _, was := range instances {
		listed := slices.ContainsFunc(now, func(i cluster.Instance) bool { return i.ID == was.ID && i.PID == was.PID })
		if !listed || !cluster.Alive(was.PID) {
			t.Errorf("%+v has gone; there are now %+v", was, now)
		}
		if len(entries.Of(was.ID, journal.Sigterm)) > 0 {
			t.Errorf("%+v got SIGTERM", was)
		}
	}
}

// unroutedBeforeSignal checks that these instances got SIGTERM, and no request after it.
func unroutedBeforeSignal(t *testing.T, c *cluster.Cluster, instances ...cluster.Instance) {
	t.Helper()
	for _, instance := range instances {
		c.AwaitEntry(instance.ID, journal.Sigterm)
		c.AwaitExit(instance.PID)
		if late := c.Journal().After(instance.ID, journal.Sigterm).Of(instance.ID, journal.Request); len(late) > 0 {
			t.Errorf("%d requests reached %s after SIGTERM, first %+v", len(late), instance.ID, late[0])
		}
	}
}

// servedBy checks that a load's next requests are answered by all of these instances, and by no other.
func servedBy(t *testing.T, load *cluster.Load, instances ...cluster.Instance) {
	t.Helper()
	equal(t, "the instances that answer", answerers(load.Next(10+10*len(instances))), ids(instances...))
}

func answerers(results []cluster.Result) map[string]bool {
	set := map[string]bool{}
	for _, result := range results {
		set[result.Answer.Instance] = true
	}
	return set
}

func ids(instances ...cluster.Instance) map[string]bool {
	set := map[string]bool{}
	for _, instance := range instances {
		set[instance.ID] = true
	}
	return set
}

func pids(instances ...cluster.Instance) []int {
	var all []int
	for _, instance := range instances {
		all = append(all, instance.PID)
	}
	return all
}

func perCell(instances []cluster.Instance) map[string]int {
	counts := map[string]int{}
	for _, instance := range instances {
		counts[instance.Cell]++
	}
	return counts
}

func perRevision(instances []cluster.Instance) map[int]int {
	counts := map[int]int{}
	for _, instance := range instances {
		counts[instance.Revision]++
	}
	return counts
}

// starting matches an instance that has been spawned and is not ready yet.
func starting(i cluster.Instance) bool {
	return i.State == "starting" && i.Role == "current" && i.PID != 0
}
