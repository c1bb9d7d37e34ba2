package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

const awaitsBalancer = "the load balancer has yet to"

// checkedAt gives a machine a --health that stays the same when it starts again.
func checkedAt(c *cluster.Cluster) []string { return []string{"--health", c.NewIP() + ":17398"} }

func awaitCheck(t *testing.T, c *cluster.Cluster, url string, want int) {
	c.Await(func() error {
		if got := cluster.Check(t.Context(), url); got != want {
			return fmt.Errorf("%s answers %d, want %d", url, got, want)
		}
		return nil
	})
}

func TestABalancerLeavesAMachineBeforeItsDrainReturns(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*cluster.Cluster) *cluster.Daemon{
		"a cell": func(c *cluster.Cluster) *cluster.Daemon {
			return c.Cell("a", append(checkedAt(c), "--http", c.NewIP()+":0")...)
		},
		"only a router": func(c *cluster.Cluster) *cluster.Daemon { return c.Router("a", checkedAt(c)...) },
	} {
		t.Run(name, func(t *testing.T) {
			c := empty(t)
			c.Server()
			a, b := start(c), c.Cell("b", append(checkedAt(c), "--http", c.NewIP()+":0")...)
			web := c.App("web", 2)
			c.Apply(web)
			balancer := c.Balancer(5, a, b)
			// Even on a loaded machine, these leave no gap as long as the one between two checks.
			load := balancer.LoadAt(web, cluster.Pace{Clients: 8, Work: 400 * time.Millisecond, Least: 50})

			balancer.Stubborn.Store(true)
			drain := c.Start("drain", "a").Says(awaitsBalancer)
			load.Next(60)
			if !drain.Running() {
				t.Fatalf("the drain did not wait for the traffic to stop: %s", drain)
			}
			balancer.Stubborn.Store(false)
			drain.Exits(0)
			equal(t, "the balancer sends to the drained machine", balancer.Sending(a), false)
			a.Stop(syscall.SIGKILL)
			load.Next(16)

			a.Start()
			equal(t, "the check after a restart",
				cluster.Check(t.Context(), a.ReadyURL()), http.StatusServiceUnavailable)
			c.Run("uncordon", "a")
			equal(t, "the check after the uncordon", cluster.Check(t.Context(), a.ReadyURL()), http.StatusOK)
			balancer.AwaitSending(a)
			load.Clean()
		})
	}
}

func TestADrainJustAfterAnUpgradeStillWaitsForTheBalancer(t *testing.T) {
	c := empty(t)
	c.Release(1)
	c.Server()
	c.Cell("a")
	front := c.Router("front", checkedAt(c)...)
	// One check makes a checker, which only the first binary has seen.
	equal(t, "the check", cluster.Check(t.Context(), front.ReadyURL()), http.StatusOK)
	second := c.Release(2)
	front.Upgrade(second)
	awaitVersions(c, "routers", second)

	drain := c.Start("drain", "front")
	c.AwaitEvent("router.drained", "")
	// Without a checker, the drain would end with the confirmation that this waits for.
	c.Apply(c.App("web", 1))
	if slices.ContainsFunc(c.Events(),
		func(e cluster.Event) bool { return e.Type == "operation.succeeded" && e.Cell == "front" }) {
		t.Fatal("the drain did not wait")
	}
	c.Await(func() error {
		cluster.Check(t.Context(), front.ReadyURL())
		if drain.Running() {
			return fmt.Errorf("the drain goes on: %s", drain)
		}
		return nil
	})
	drain.Exits(0)
}

func TestADrainWaitsForNoBalancerIfNobodyChecks(t *testing.T) {
	c, _ := machines(t, "a")
	front := c.Router("unchecked", checkedAt(c)...)
	web := c.App("web", 1)
	c.Apply(web)
	load := front.Load(web)
	c.Run("drain", "unchecked")
	equal(t, "the check", cluster.Check(t.Context(), front.ReadyURL()), http.StatusServiceUnavailable)
	load.Clean()
}

func TestAMachineIsNotReadyUntilItHasRoutes(t *testing.T) {
	c := empty(t)
	c.Server()
	front := c.Router("front", checkedAt(c)...)
	url := front.ReadyURL()
	front.Stop(syscall.SIGTERM)
	front.Link.Freeze()
	again := c.Start(front.Args()...)
	awaitCheck(t, c, url, http.StatusServiceUnavailable)
	front.Link.Heal()
	again.Says("belay is up")
	equal(t, "the check", cluster.Check(t.Context(), url), http.StatusOK)

	if text := c.Start("cell", "--health", "127.0.0.1:0").Exits(2).Stderr(); !strings.Contains(text, "needs --http") {
		t.Errorf("--health without a router: %s", text)
	}
}
