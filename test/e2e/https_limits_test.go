package e2e

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/acme"
	"github.com/belay-run/belay/test/cluster"
)

func untilNextOrder(c *cluster.Cluster, app string) time.Duration {
	type certificate struct {
		NextOrderAt time.Time `json:"next_order_at"`
	}
	return time.Until(cluster.Query[struct{ Certificates []certificate }](c, "status", app).Certificates[0].NextOrderAt)
}

func TestRepeatedAppliesFailAtMostFiveValidations(t *testing.T) {
	c := empty(t)
	ca := acme.Start(t)
	up := c.Up(append(ca.Flags(), cluster.HTTPS)...)
	web := c.App("web", 1)
	auto := withTLS(t, web, "auto")
	for range 5 {
		c.Start("apply", "-f", auto).Exits(1).Says("the CA says: ")
	}
	c.Apply(web)
	up.Stop(syscall.SIGKILL)
	up.Start()
	c.Start("apply", "-f", auto).Exits(1).Says("the CA says: ")
	equal(t, "the failed validations", ca.Validations(), 5)
	if wait := untilNextOrder(c, "web"); wait <= 0 || wait > 12*time.Minute {
		t.Errorf("the next order is in %s", wait)
	}
}

func TestACAsRetryAfterIsObeyed(t *testing.T) {
	c := empty(t)
	ca := acme.Start(t)
	c.Up(append(ca.Flags(), cluster.HTTPS)...)
	for app, answer := range map[string]struct {
		status              int
		problem, retryAfter string
	}{
		"limited": {http.StatusTooManyRequests, "rateLimited", "108000"},
		"unavailable": {http.StatusServiceUnavailable,
			"serverInternal", time.Now().Add(30 * time.Hour).UTC().Format(http.TimeFormat)},
	} {
		ca.Defer(answer.status, answer.problem, answer.retryAfter)
		before, auto := ca.Orders(), withTLS(t, c.App(app, 1), "auto")
		c.Start("apply", "-f", auto).Exits(1)
		c.Start("apply", "-f", auto).Exits(1)
		equal(t, app+": the orders", ca.Orders()-before, 1)
		equal(t, app+": the wait", untilNextOrder(c, app).Round(time.Hour), 30*time.Hour)
	}
}
