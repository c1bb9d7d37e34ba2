package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/member/witness"
)

const exposed, headless = "db.example.test", "db.internal"

// endpoints has a line for each of db's, in order.
func endpoints(c *cluster.Cluster) (lines []string) {
	for _, e := range cluster.Query[[]cluster.Endpoint](c, "endpoints", "db") {
		lines = append(lines, fmt.Sprint(e.Kind, " ", e.Name, " ", e.Wanted, " ", e.UsedBy))
	}
	slices.Sort(lines)
	return lines
}

// named is the lines of a set of three endpoints, which these members use.
func named(kind, domain string, wanted bool, users ...cluster.Instance) (lines []string) {
	var slots []string
	for _, user := range users {
		slots = append(slots, fmt.Sprint("db/", user.Index))
	}
	for index := range 3 {
		lines = append(lines, fmt.Sprintf("%s db-%d.%s %t %v", kind, index, domain, wanted, slots))
	}
	return lines
}

func memberURL(index int) string { return fmt.Sprintf("http://db-%d.%s/", index, exposed) }

// awaitIngress waits until each member's public route leads to it alone, or until none is there.
func awaitIngress(t *testing.T, c *cluster.Cluster, front *cluster.Daemon, there bool, members ...cluster.Instance) {
	t.Helper()
	for _, member := range members {
		c.Await(func() error {
			answer, err := cluster.Call[steer.Answer](front.Transport(), http.MethodGet, memberURL(member.Index), nil)
			if (err == nil) != there {
				return errors.Join(fmt.Errorf("%s was answered by %q", memberURL(member.Index), answer.Instance), err)
			}
			return nil
		})
		for range 2 * len(members) {
			if there {
				equal(t, "who answers "+memberURL(member.Index), front.Get(memberURL(member.Index)).Instance, member.ID)
			} else {
				front.Refuses(memberURL(member.Index), http.StatusNotFound)
			}
		}
	}
}

func TestEndpointsOutliveTheirUsersWhenExposeMembersGoes(t *testing.T) {
	changeExposure(t, exposed, "")
}

func TestEndpointsOutliveTheirUsersWhenExposeMembersComes(t *testing.T) {
	changeExposure(t, "", exposed)
}

// changeExposure stops the rollout before each restart. That no call between members fails meanwhile is checked
// when the test ends, as in every test of members.
func changeExposure(t *testing.T, from, to string) {
	c, front := machines(t, "a", "b", "c")
	db := c.StatefulApp("db", 3, 2).WithHook("rebalance", "rollout")
	db.ExposeMembers = from
	old := create(c, db)
	load := front.Load(db.App)

	set := func(domain string, wanted bool, users ...cluster.Instance) []string {
		lines := named("headless", headless, wanted, users...)
		if domain != "" {
			lines = named("member", domain, wanted, users...)
		}
		if wanted {
			lines = append(lines, "ingress db.test true []")
		}
		if wanted && domain != "" {
			lines = append(lines, named("ingress", domain, true)...)
		}
		return lines
	}
	listed := func(when string, sets ...[]string) {
		t.Helper()
		equal(t, "the endpoints "+when, strings.Join(endpoints(c), "\n"),
			strings.Join(slices.Sorted(slices.Values(slices.Concat(sets...))), "\n"))
	}
	listed("at first", set(from, true, old...))
	awaitIngress(t, c, front, from != "", old...)
	var oldAddresses []string
	for _, member := range old {
		oldAddresses = append(oldAddresses, c.Ask(member).Address)
		equal(t, "the domain that it advertised", witness.Domain(c.Ask(member).Address), cmp.Or(from, headless))
		c.Set(witness.Refuse(witness.MayStop), member.ID)
	}

	rollout := fromNow(c, "db")
	db.ExposeMembers = to
	deploy := c.Deploy(db)
	for index := 2; index >= 0; index-- {
		rollout.awaitRuns(witness.MayStop, index, 1)
		now := c.Settled("db", 3)
		listed(fmt.Sprint("before the restart of member ", index), set(from, false, now[:index+1]...),
			set(to, true, now[index+1:]...))
		awaitIngress(t, c, front, to != "", now...)
		c.AwaitMesh(now...)
		for i, member := range now {
			c.AwaitReach(oldAddresses[i], member, now[:index+1]...)
		}
		c.Clear(witness.Refuse(witness.MayStop), old[index].ID)
	}
	deploy.Exits(0)
	rollout.is(t, restarts(2, 1, 0), each("rebalance", 0))
	now := c.Settled("db", 3)
	listed("at last", set(to, true, now...))
	awaitIngress(t, c, front, to != "", now...)
	c.AwaitMesh(now...)
	for index, member := range now {
		equal(t, "the domain that it advertises", witness.Domain(c.Ask(member).Address), cmp.Or(to, headless))
		succeeds(t, c, member, old[index])
	}

	if to != "" {
		// The public route heeds a member's readiness, and its peers' way to it does not.
		c.Set(steer.Unready, now[1].ID)
		c.AwaitEvent("instance.unready", now[1].ID)
		awaitServedBy(c, load, now[0], now[2])
		front.Refuses(memberURL(1), http.StatusServiceUnavailable)
		c.AwaitMesh(now...)
		c.Clear(steer.Unready, now[1].ID)

		c.Run("scale", "db", "2")
		c.Settled("db", 2)
		listed("after a scale-down", named("member", to, true, now[:2]...), named("ingress", to, true)[:2],
			[]string{"ingress db.test true []"})
	}
	load.Clean()
}

func TestMembersStartTogetherAfterEveryMachineRestarts(t *testing.T) {
	c, front := machines(t, "a", "b", "c")
	// None is ready until it reaches all the others, so one that waited for another would wait for ever.
	direct, proxied := c.StatefulApp("db", 3, 3).WithHook("created", "create"), c.StatefulApp("mq", 3, 3)
	proxied.ExposeMembers = "mq.example.test"
	apps := []cluster.StatefulApp{direct, proxied}
	old, addresses := map[string][]cluster.Instance{}, map[string]string{}
	for _, app := range apps {
		old[app.Name] = create(c, app)
		for _, member := range old[app.Name] {
			addresses[member.ID] = c.Ask(member).Address
		}
	}

	daemons := c.PowerCut()
	after := map[string]chapter{"db": fromNow(c, "db"), "mq": fromNow(c, "mq")}
	for _, d := range daemons {
		d.Start()
	}
	for _, app := range apps {
		for _, was := range old[app.Name] {
			c.AwaitInstance(app.Name, func(i cluster.Instance) bool {
				return i.Index == was.Index && i.ID != was.ID && i.Ready
			})
		}
		now := c.Settled(app.Name, 3)
		c.AwaitMesh(now...)
		for index, was := range old[app.Name] {
			succeeds(t, c, now[index], was)
			equal(t, "the address that it advertises", c.Ask(now[index]).Address, addresses[was.ID])
		}
		story := cluster.Story(after[app.Name].entries())
		slices.Sort(story)
		equal(t, "the story, sorted", story, append(each("ready", 0, 1, 2), each("started", 0, 1, 2)...))
		c.Await(func() error {
			_, err := cluster.Call[steer.Answer](front.Transport(), http.MethodGet, app.URL("/"), nil)
			return err
		})
	}
}
