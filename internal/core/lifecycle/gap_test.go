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
			c.calm()
			for step := range strings.SplitSeq(test.steps, ";") {
				c.commit(func() { perform(t, c, strings.Fields(step)) })
			}
			spec := func(revision int32) *model.Spec { return c.world().Spec(c.app.Name, revision) }
			gap := lifecycle.GapOf(c.app, slices.Values(c.whole().Slots), spec)
			if got := fmt.Sprintf("restarting %v, blocking %v", gap.Restarting, gap.Blocking); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
