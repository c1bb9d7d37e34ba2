package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
)

func TestOnlyAnInstanceThatItsSuccessorAwaitsIsBlocking(t *testing.T) {
	for _, test := range []struct {
		name, strategy, steps, want string
	}{
		{"a handover", "", "restart", "restarting [0], blocking []"},
		{"recreate", "recreate", "restart", "restarting [0], blocking [i1]"},
		{"recreate, without waiting for the exit", "recreate", "restart-now", "restarting [0], blocking []"},
		{"a scale-down", "recreate", "scale 0", "restarting [], blocking []"},
		{"a crash", "recreate", "exit i1", "restarting [], blocking []"},
		{"a failed liveness probe", "recreate", "not-live i1", "restarting [], blocking [i1]"},
		{"a drain some time after a crash", "recreate", "exit i1; ready i2; after 1s; drain a allow; drain b allow",
			"restarting [0], blocking [i2]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCluster(specOf(t, &model.Spec{}, strings.Fields(test.strategy)), 1)
			c.commit(func() {})
			c.settle()
			for step := range strings.SplitSeq(test.steps, ";") {
				c.commit(func() { perform(t, c, strings.Fields(step)) })
			}
			spec := func(revision int32) *model.Spec { return c.world().Spec(c.app.Name, revision) }
			gap := lifecycle.GapOf(c.app, slices.Values(c.snapshot().Slots), spec)
			if got := fmt.Sprintf("restarting %v, blocking %v", gap.Restarting, gap.Blocking); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestWaitingSaysThatStreamsAreCutOnlyWhereNothingElseServes(t *testing.T) {
	const cut = "; streams are closed after 2s, since nothing else can serve"
	for instances, want := range map[int32]string{1: cut, 2: ""} {
		c := newCluster(&model.Spec{Strategy: model.Strategy_STRATEGY_RECREATE}, instances)
		c.commit(func() {})
		c.settle()
		for _, step := range []string{"restart", "r1 confirms busy i1", "r2 confirms"} {
			c.commit(func() { perform(t, c, strings.Fields(step)) })
		}
		want = "web/0: router r1 has requests in flight to the old instance, which get up to 1m0s" + want
		if got := lifecycle.Waiting(c.world(), c.snapshot()); !slices.Contains(got, want) {
			t.Errorf("with %d instances it waits for %q, want %q", instances, got, want)
		}
	}
}

// BenchmarkWaitingForBusyInstances is the worst case of a status: nothing serves, and every old instance is busy.
func BenchmarkWaitingForBusyInstances(b *testing.B) {
	const instances = 2000
	c := newCluster(&model.Spec{Strategy: model.Strategy_STRATEGY_RECREATE, Surge: instances}, instances)
	c.commit(func() {})
	c.settle()
	var busy []string
	for _, slot := range c.slots {
		busy = append(busy, slot.Current.Id)
	}
	c.commit(func() { c.store(lifecycle.Restart(c.world(), c.snapshot())) })
	c.commit(func() {
		c.confirm(0, busy...)
		c.confirm(1)
	})
	w, app := c.world(), c.snapshot()
	for b.Loop() {
		lifecycle.Waiting(w, app)
	}
}
