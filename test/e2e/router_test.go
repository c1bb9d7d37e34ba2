package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/test/app/journal"
	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func TestAFrozenRouterNeverReachesAnotherApp(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*cluster.Cluster, []cluster.Instance){
		// The delete has to wait until the router is lost.
		"deleted": func(c *cluster.Cluster, _ []cluster.Instance) { c.Run("delete", "a") },
		// These exit while the router still counts as live.
		"killed": func(c *cluster.Cluster, instances []cluster.Instance) {
			c.Run("delete", "a", "--detach")
			c.Kill(pids(instances...)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, frozen := machines(t)
			// B wants every port that there is, so it gets A's as soon as they are given out again.
			c.Cell("cell", "--ports", "21000-21007")
			a, b := c.App("a", 3), c.App("b", 8)
			c.Apply(a)
			old := c.Settled("a", 3)
			pace := cluster.Steady
			pace.Least = 8 // The router takes 2 s over each request for an app that refuses all connections.
			load := frozen.LoadAt(a, pace)

			frozen.Link.Freeze()
			stop(c, old)
			c.AwaitExit(pids(old...)...)
			for _, instance := range old {
				c.AwaitEvent("instance.removed", instance.ID)
			}
			apply := c.Start("apply", "-f", c.Manifest(b))
			var status cluster.Status
			apply.Says("b: ")
			c.Await(func() error {
				status = c.Status("b")
				if status.Ready < 5 || strings.Contains(fmt.Sprint(status.Waiting), "starting") {
					return fmt.Errorf("B is still starting: %+v", status)
				}
				return nil
			})
			if verdict := load.Stop(); len(verdict.Misrouted) > 0 || len(verdict.Failed) == 0 {
				t.Errorf("the requests for A must fail, and reach nobody: %s", verdict)
			}
			if why := fmt.Sprint(status.Waiting); status.Ready != 5 || !strings.Contains(why, "no free port") {
				t.Errorf("B must wait for A's three ports, but has %d ready and waits for %s", status.Ready, why)
			}

			frozen.Link.Heal()
			apply.Exits(0)
			c.Settled("b", 8)
			frozen.Refuses(a.URL("/"), http.StatusNotFound)
			frozen.Load(b).Clean()
		})
	}
}

func TestDeadInstancesThatTheRouterStillHasCostNoRequest(t *testing.T) {
	c, front := machines(t, "a")
	web := c.App("web", 4)
	c.Apply(web)
	instances := c.Settled("web", 4)
	// This leaves the router with idle connections to all four. A request in flight would die with its instance.
	warmUp := front.Load(web)
	servedBy(t, warmUp, instances...)
	warmUp.Clean()

	front.Link.Freeze()
	c.Kill(pids(instances[1:]...)...)
	load := front.Load(web)
	servedBy(t, load, instances[0])
	// By now the router has given the dead ones another try.
	load.Next(200)

	front.Link.Heal()
	now := c.Settled("web", 4)
	awaitServedBy(c, load, now...)
	load.Clean()
}

// awaitServedBy is servedBy for a change that no command waits for.
func awaitServedBy(c *cluster.Cluster, load *cluster.Load, instances ...cluster.Instance) {
	c.Await(func() error {
		if got, want := answerers(load.Next(10+10*len(instances))), ids(instances...); !reflect.DeepEqual(got, want) {
			return fmt.Errorf("%v answer, want %v", got, want)
		}
		return nil
	})
}

func TestARouteThatWasRemovedAndAddedAgainStays(t *testing.T) {
	c, prompt := machines(t, "a")
	late := c.Router("late")
	web := c.App("web", 1)
	routed := func(routes ...string) cluster.App {
		app := web
		app.Routes = slices.Concat(routes, web.Routes)
		return app
	}
	c.Apply(routed("shop.test", "old.test"))
	instance := c.Settled("web", 1)[0]
	steady := late.Load(web)

	c.Apply(routed("old.test"))
	prompt.Refuses("http://shop.test/", http.StatusNotFound)
	late.Refuses("http://shop.test/", http.StatusNotFound)
	c.Apply(routed("shop.test", "old.test"))

	// The second time round, one router hears of it all only afterwards.
	late.Link.Freeze()
	final := routed("shop.test", "new.test/api")
	for _, app := range []cluster.App{routed("old.test"), routed("shop.test", "old.test"), final} {
		c.Run("apply", "--detach", "-f", c.Manifest(app))
	}
	late.Link.Heal()
	c.Apply(final)
	loads := []*cluster.Load{steady, prompt.Load(final), late.Load(final)}
	undisturbed(t, c, instance)

	// Neither a new connection nor a later change may bring the removal back.
	late.Link.Cut()
	late.Link.Heal()
	c.Run("restart", "web")
	for _, router := range []*cluster.Daemon{prompt, late} {
		equal(t, "the app behind the new route", router.Get("http://new.test/api/x").App, "web")
		router.Refuses("http://new.test/", http.StatusNotFound)
		router.Refuses("http://old.test/", http.StatusNotFound)
	}
	for _, load := range loads {
		load.Clean()
	}
}

func TestPostsThatMeetTheAppsIdleTimeoutAreClean(t *testing.T) {
	c, up := oneMachine(t)
	// Each app has one client, so each POST finds the one connection just as the app closes it.
	var apps []cluster.App
	for i := range 6 {
		apps = append(apps, c.App(fmt.Sprint("web", i), 1).With(steer.IdleTimeout, "1s"))
	}
	c.Apply(apps...)
	var loads []*cluster.Load
	for _, app := range apps {
		loads = append(loads, up.LoadAt(app, cluster.Pace{
			Clients: 1, Pause: 996 * time.Millisecond, Jitter: 5 * time.Millisecond, PostsOnly: true, Least: 12,
		}))
	}
	for _, load := range loads {
		load.Clean()
	}
}

func TestALargePostThatIsRefusedArrivesWholeAndOnce(t *testing.T) {
	c, front := machines(t, "a")
	web := c.App("web", 2)
	c.Apply(web)
	instances := c.Settled("web", 2)
	front.Link.Freeze()
	c.Kill(instances[0].PID)

	// Instances take turns, so one of these goes to the dead one first.
	var sent []string
	for i := range 4 {
		id, body := fmt.Sprint("upload", i), make([]byte, 1<<20)
		rand.Read(body)
		answer, err := cluster.Call[steer.Answer](front.Transport(), http.MethodPost, web.URL("/?id="+id), body)
		if err != nil {
			t.Fatalf("%s: %v", id, err)
		}
		equal(t, "the digest of "+id, answer.Digest, sha256.Sum256(body))
		equal(t, "the instance that took "+id, answer.Instance, instances[1].ID)
		sent = append(sent, id)
	}
	var ran []string
	for _, entry := range c.Journal().Of(instances[1].ID, journal.Request) {
		ran = append(ran, entry.ID)
	}
	equal(t, "the requests that ran", ran, sent)
}

func TestAnInstanceThatIsUnreadyLeavesItsRouteAndReturns(t *testing.T) {
	c, up := oneMachine(t)
	web := c.App("web", 2)
	web.Ready = cluster.Probe{HTTP: "/ready", Every: "200ms"}
	c.Apply(web)
	both := c.Settled("web", 2)
	load := up.Load(web)

	c.Set(steer.Unready, both[0].ID)
	c.AwaitEvent("instance.unready", both[0].ID)
	awaitServedBy(c, load, both[1])
	equal(t, "the app's state", c.Status("web").State, "degraded")
	c.Run("status", "web").Says("web/0: not ready", "503")
	servedBy(t, load, both[1])

	c.Clear(steer.Unready, both[0].ID)
	awaitServedBy(c, load, both...)
	equal(t, "the instances", c.PS("web"), both)
	undisturbed(t, c, both...)
	load.Clean()
}

func TestTheRouterSaysWhyItCannotServe(t *testing.T) {
	c, up := oneMachine(t)
	web := c.App("web", 1)
	up.Refuses(web.URL("/"), http.StatusNotFound)

	c.Set(steer.Crash, "web")
	c.Start("apply", "-f", c.Manifest(web)).Exits(1)
	if text := up.Refuses(web.URL("/"), http.StatusServiceUnavailable); !strings.Contains(text, "crash") {
		t.Errorf("the 503 does not give the reason: %q", text)
	}
}
