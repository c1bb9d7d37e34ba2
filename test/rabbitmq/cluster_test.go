package rabbitmq_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

const route = `belay.run/routes: "tcp://:5672"`

// threeCells starts a server, a router and the cells, and returns the address of the route.
func (r *rig) threeCells() string {
	r.t.Helper()
	r.Server()
	for _, name := range []string{"a", "b", "c"} {
		r.Cell(name)
	}
	return r.Router("router").IP + ":5672"
}

func TestConfirmedMessagesOutliveRolloutsAndDrains(t *testing.T) {
	r := newRig(t)
	address := r.threeCells()
	wanted := settings{replicas: 3, annotations: route}
	r.apply(wanted.String()).Exits(0)
	first := r.Settled(app, 3)
	if first[0].Cell == first[1].Cell || first[1].Cell == first[2].Cell || first[0].Cell == first[2].Cell {
		t.Fatalf("members share a cell: %+v", first)
	}
	r.wantConditions("True True True True")
	r.Run("status", app).Says("RabbitMQ 4.")
	r.wantListeners(first, "distribution", "management", "prometheus")
	p := r.publish(address)

	// The plugin comes once one member has the new config, so that at least that one must get it live.
	wanted.config = "heartbeat = 47"
	r.apply(wanted.String(), "--detach").Exits(0)
	r.Await(func() error {
		all := r.PS(app)
		if !slices.ContainsFunc(all, func(i cluster.Instance) bool { return i.Revision == 2 && i.PID != 0 }) {
			return fmt.Errorf("none has restarted: %+v", all)
		}
		return nil
	})
	wanted.plugins = "rabbitmq_stomp"
	r.apply(wanted.String()).Exits(0)
	second := r.Settled(app, 3)
	p.progresses()
	r.wantListeners(second, "distribution", "management", "prometheus", "stomp")
	const heartbeats = `lists:sum([erpc:call(N, application, get_env, [rabbit, heartbeat, 0]) ` +
		`|| N <- rabbit_nodes:list_running()]).`
	if got := r.tool(1, "rabbitmqctl", "eval", heartbeats); strings.TrimSpace(got) != "141" {
		t.Errorf("the nodes' heartbeats add up to %s, want three of 47", got)
	}
	r.wantOneRestartEach(r.Events())

	r.Run("drain", second[0].Cell)
	r.wantConditions("False True True Unknown")
	p.progresses()
	// A second node would take the quorum with it.
	r.Run("drain", second[1].Cell, "--detach")
	r.awaitStatus("will become unavailable if node rabbit@mq-1.mq.internal stops")
	r.Run("uncordon", second[1].Cell)
	r.Run("uncordon", second[0].Cell)
	third := r.Settled(app, 3)
	if !slices.Equal(ids(third[1:]), ids(second[1:])) || third[0].Cell != second[0].Cell {
		t.Errorf("the drain turned %+v into %+v", second, third)
	}
	p.progresses()

	// A member that leaves its volume joins again with an empty one.
	r.Run("drain", third[2].Cell, "--discard-volume", app+"/2")
	r.Settled(app, 3)
	r.Await(func() error {
		got := r.tool(2, "rabbitmqctl", "list_queues", "--silent", "online")
		if strings.Count(got, "rabbit@") != 3 {
			return fmt.Errorf("the queue's replicas are on %s", got)
		}
		return nil
	})
	p.progresses()
	r.wantHooksOnlyWhenSettled(r.Events())

	r.Start("scale", app, "2").Exits(1).Says("mq/2 has joined")
	r.Run("delete", app)
	if left := r.MemberProcesses(); len(left) > 0 {
		t.Errorf("the processes %v are left", left)
	}
	// They all start together on their old volumes, where none can finish booting alone.
	r.apply(wanted.String()).Exits(0)
	p.progresses()
	p.finish()
}

// awaitStatus waits until status has a text.
func (r *rig) awaitStatus(text string) {
	r.t.Helper()
	r.Await(func() error {
		if status := r.Run("status", app); !strings.Contains(status.Stdout(), text) {
			return fmt.Errorf("no %q: %s", text, status)
		}
		return nil
	})
}

// wantOneRestartEach checks the events of a config change, during whose rollout the plugins changed in revision 3.
func (r *rig) wantOneRestartEach(events []cluster.Event) {
	r.t.Helper()
	var starts []cluster.Event
	plugins := 0
	for _, e := range events {
		switch {
		case e.Type == "instance.starting":
			starts = append(starts, e)
		case e.Type == "hook.succeeded" && strings.HasPrefix(e.Message, "set-plugins "):
			plugins++
		}
	}
	if len(starts) != 6 || starts[3].Revision != 2 || starts[5].Revision != 3 || plugins != 3 {
		r.t.Errorf("want three starts, three restarts across the two changes and set-plugins on each; "+
			"got that %d times, and %+v", plugins, starts)
	}
}

// wantHooksOnlyWhenSettled checks that from a hook's start to its end there were three members, all ready, and
// that they were either all from before the config change or all from after it. It also checks that no two
// members were ever down together once all had been up.
func (r *rig) wantHooksOnlyWhenSettled(events []cluster.Event) {
	r.t.Helper()
	members, running, formed, changed := map[string]cluster.Event{}, "", false, false
	hooks := map[string]bool{}
	for _, e := range events {
		switch {
		case e.Type == "instance.removed":
			delete(members, e.Instance)
		case strings.HasPrefix(e.Type, "instance."):
			members[e.Instance] = e
		case e.Type == "hook.started":
			running = e.Message
			hooks[strings.Fields(running)[0]] = true
		case strings.HasPrefix(e.Type, "hook."):
			running = ""
		}
		changed = changed || e.Revision > 1
		serving, outdated := 0, 0
		for _, member := range members {
			if member.Ready && member.Role == "current" {
				serving++
			}
			if changed && member.Revision == 1 {
				outdated++
			}
		}
		if running != "" && (len(members) != 3 || serving != 3 || outdated > 0) {
			r.t.Fatalf("at event %d, %s ran among %+v", e.Seq, running, members)
		}
		formed = formed || serving == 3
		if formed && serving < 2 {
			r.t.Fatalf("at event %d, only %d served of %+v", e.Seq, serving, members)
		}
	}
	if !hooks["enable-feature-flags"] || !hooks["set-plugins"] || !hooks["rebalance"] {
		r.t.Errorf("the hooks that ran are %v", hooks)
	}
}

func TestMistakesTakeDownAtMostOneNode(t *testing.T) {
	r := newRig(t)
	address := r.threeCells()
	// It begins as one node, which two more must join without its restart.
	r.apply(settings{replicas: 1, annotations: route}.String()).Exits(0)
	founder := r.Settled(app, 1)
	r.apply(settings{replicas: 3, annotations: route}.String()).Exits(0)
	if now := r.Settled(app, 3); now[0].ID != founder[0].ID {
		t.Errorf("scaling turned %+v into %+v", founder, now)
	}
	p := r.publish(address)

	for _, mistake := range []struct {
		settings
		words, conditions string
		// spared is how many members, from the first, must not be touched.
		spared int
	}{
		{settings{annotations: route + ", belay.run/installation: /nowhere"}, "rabbitmq-server: not found in /nowhere",
			"False True True False", 2},
		{settings{annotations: route, config: "no_such_key = 1"}, "there is no setting with that name",
			"False True True False", 2},
		{settings{annotations: route, plugins: "no_such_plugin"}, "plugins were not found: no_such_plugin",
			"True True True False", 3},
	} {
		before := r.Settled(app, 3)
		mistake.replicas = 3
		r.apply(mistake.String()).Exits(1).Says(mistake.words)
		r.awaitStatus(mistake.words)
		r.wantConditions(mistake.conditions)
		p.progresses()

		r.Run("rollback", app)
		after := r.Settled(app, 3)
		if !slices.Equal(ids(after[:mistake.spared]), ids(before[:mistake.spared])) {
			t.Errorf("%q turned %+v into %+v", mistake.words, before, after)
		}
		r.wantConditions("True True True True")
	}
	p.finish()
}
