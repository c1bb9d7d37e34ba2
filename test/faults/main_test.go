// Package faults runs a cluster of seven machines through real faults, under load, and then checks what was
// recorded against belay's promise.
//
// The run only acts and records a [history]. The checks are pure functions of that.
package faults

import (
	"flag"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

var (
	seed = flag.Uint64("seed", 1, "what the order of the faults, their victims and the writes follow from")
	only = flag.String("faults", "", "cause only the faults whose names match this regular expression")
)

func TestMain(m *testing.M) { os.Exit(cluster.MainInNamespaces(m)) }

func TestThePromiseHoldsUnderFaults(t *testing.T) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		t.Fatalf("-faults: %v", err)
	}
	plan := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !wanted.MatchString(f.name) })
	if len(plan) == 0 {
		t.Fatalf("-faults: no fault's name matches %q", *only)
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })

	r := newRig(t, random)
	for _, f := range plan {
		r.note("FAULT: %s", f.name)
		f.cause(r)
		r.awaitProgress()
	}
	h := r.finish()

	const shown = 10
	for _, c := range checks {
		if problems := c.problems(h); len(problems) > 0 {
			t.Errorf("%s: broken %d times:\n%s",
				c.promise, len(problems), strings.Join(problems[:min(len(problems), shown)], "\n"))
		}
	}
	r.note("%s", h.summary())
}
