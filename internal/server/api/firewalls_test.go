package api

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestANewAddressWaitsForEveryFirewallButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all firewalls
		all.add("a", 5)
		leave := all.add("b", 5)
		all.add("joined later", 7)
		passed := make(chan struct{}, 1)
		go func() {
			all.await(t.Context(), 7)
			passed <- struct{}{}
		}()
		for _, step := range []struct {
			what   string
			do     func()
			passes bool
		}{
			{"an earlier commit is confirmed", func() { all.confirm("a", 6) }, false},
			{"one cell has left", leave, false},
			{"the last has confirmed", func() { all.confirm("a", 7) }, true},
		} {
			step.do()
			synctest.Wait()
			if (len(passed) == 1) != step.passes {
				t.Fatalf("%s, and passing should be %t", step.what, step.passes)
			}
		}

		began := time.Now()
		all.await(t.Context(), 8)
		if waited := time.Since(began); waited != firewallTimeout {
			t.Errorf("silent cells held a machine up for %s", waited)
		}
	})
}
