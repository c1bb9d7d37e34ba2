package api

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/control"
)

// tell has the cell of a slot's current instance report on it, and the router follow.
func (c *testCluster) tell(index int32, report lifecycle.Report) {
	instance := c.writer.Snapshot().Slot("web", index).Current
	report.Instance = instance.Id
	report.PID = 1
	c.calls++
	c.ok(c.control.ReportCell(c.ctx, c.tokens[instance.Cell], "run", c.calls, []control.Observation{{
		App:    "web",
		Index:  index,
		Report: report,
	}}, nil))
	c.runRouter()
}

// routed says how the router has each of two slots: on the app's routes, only on its own, or not at all.
func (c *testCluster) routed() string {
	var words []string
	for index := range int32(2) {
		switch address, has := c.table["web target "+c.writer.Snapshot().Slot("web", index).Current.GetId()]; {
		case !has:
			words = append(words, "none")
		case address == "":
			words = append(words, "own")
		default:
			words = append(words, "all")
		}
	}
	return fmt.Sprint(words)
}

func TestTimeoutsNeverEmptyARoute(t *testing.T) {
	var (
		ready   = lifecycle.Report{Condition: lifecycle.Ready}
		busy    = lifecycle.Report{Condition: lifecycle.NotReady, TimedOut: true}
		failing = lifecycle.Report{Condition: lifecycle.NotReady}
	)
	for name, kind := range map[string]struct {
		stateful *model.Stateful
		aside    string
	}{
		"an app":         {nil, "none"},
		"a stateful app": {&model.Stateful{MemberRoutes: []string{"members.test"}}, "own"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newTestCluster(t, 0)
				spec := &model.Spec{Command: &model.Command{Shell: "serve"}, Stateful: kind.stateful}
				_, err := commands.New(c.control).Apply(c.ctx, []*model.Manifest{{
					Name:      "web",
					Instances: new(int32(2)),
					Spec:      spec,
					Routes:    []*model.Route{{Host: "web.test"}},
				}})
				c.ok(err)
				for i, step := range []struct {
					index  int32
					report lifecycle.Report
					want   string
				}{
					{0, busy, "[none none]"}, // It has never been ready.
					{0, ready, "[all none]"},
					{0, busy, "[all none]"},
					{1, ready, "[" + kind.aside + " all]"},
					{1, busy, "[all all]"},
					{1, failing, "[all none]"},
					{1, ready, "[" + kind.aside + " all]"},
					{1, lifecycle.Report{Condition: lifecycle.Exited}, "[all none]"},
				} {
					c.tell(step.index, step.report)
					if c.routed() != step.want {
						t.Fatalf("step %d: the router has %s, want %s", i, c.routed(), step.want)
					}
				}

				last := c.writer.Snapshot().Slot("web", 0).Current.Id
				_, err = commands.New(c.control).Delete(c.ctx, "web", c.writer.Snapshot().App("web").Id)
				c.ok(err)
				released := func() bool {
					instance, _ := c.writer.Snapshot().Slot("web", 0).Find(last)
					return instance.Released
				}
				if released() {
					t.Error("it was released while the router had it")
				}
				c.runRouter()
				if !released() {
					t.Error("it was not released")
				}
			})
		})
	}
}

func TestCellsFollowTheHostsOfAnAppsRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTestCluster(t, 0)
		spec := &model.Spec{
			Command: &model.Command{Shell: "serve"}, Ready: &model.Probe{Check: &model.Probe_Http{Http: "/up"}},
			Stateful: &model.Stateful{MemberRoutes: []string{"members.test"}},
		}
		for _, step := range []struct{ routes, want []string }{
			{[]string{"tcp://:5000"}, []string{"web-1.members.test"}},
			{[]string{"*.z.test", "10.0.0.1", "b.test/x", "b.test/y"},
				[]string{"b.test", "web-1.members.test", "10.0.0.1", "belay-probe.z.test"}},
		} {
			m := &model.Manifest{Name: "web", Instances: new(int32(2)), Spec: spec}
			for _, text := range step.routes {
				route, err := model.ParseRoute(text)
				c.ok(err)
				m.Routes = append(m.Routes, route)
			}
			_, err := commands.New(c.control).Apply(c.ctx, []*model.Manifest{m})
			c.ok(err)
			instance := c.writer.Snapshot().Slot("web", 1).Current
			c.runCell(instance.Cell, lifecycle.Ready)
			if got := c.assigned[instance.Cell][instance.Id].GetProbeHosts(); !slices.Equal(got, step.want) {
				t.Errorf("with the routes %q it has the hosts %q, want %q", step.routes, got, step.want)
			}
		}
	})
}
