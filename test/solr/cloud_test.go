package solr_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

// memberAt returns the member that has a node's name, whose first label ends in its index.
func (r *rig) memberAt(node string) cluster.Instance {
	r.t.Helper()
	label, _, _ := strings.Cut(node, ".")
	return r.AwaitInstance(app, func(i cluster.Instance) bool {
		return strings.HasSuffix(label, "-"+strconv.Itoa(i.Index))
	})
}

// restartOrder lists some members as they exited, and fails the test if two were down at once.
func (r *rig) restartOrder(old []cluster.Instance) (order []string) {
	r.t.Helper()
	down := false
	for _, e := range r.Events() {
		switch {
		case e.App != old[0].App:
		case e.Type == "instance.released" && slices.Contains(ids(old), e.Instance):
			if down {
				r.t.Errorf("%s was stopped before the member before it was back", e.Instance)
			}
			order, down = append(order, e.Instance), true
		case e.Type == "instance.ready" && !slices.Contains(ids(old), e.Instance):
			down = false
		}
	}
	if len(order) != len(old) {
		r.t.Fatalf("of %v, these were stopped: %v", ids(old), order)
	}
	return order
}

func TestNoQueryFailsAsTheIngressGoesAndTheCloudShrinks(t *testing.T) {
	r := newRig(t)
	server := r.Server()
	for _, name := range []string{"a", "b", "c"} {
		r.Cell(name)
	}
	r.router = r.Router("front")
	plain := cloud{nodes: 3, servers: 3}.with("dataStorage: {persistent: {reclaimPolicy: Delete}}")
	r.apply(plain.with("solrAddressability: {external: {method: Ingress, useExternalAddress: true, domainName: " +
		"one.test, additionalDomainNames: [two.test]}}")).Exits(0)
	first, servers := r.Settled(app, 3), r.Settled(ensemble, 3)
	r.Run("status", app).Says("Solr 10.")
	r.wantListeners(first, servers)

	const common = "default-search-solrcloud"
	outside := []string{common + "-0.one.test", common + "-1.one.test", common + "-2.one.test"}
	solr := r.client(route)
	r.client(common+".two.test").create("books", 2, 2)
	equal(t, "the replicas' hosts", slices.Compact(hosts(r.green(solr))), outside)
	system := call[struct{ Node string }](r.client(common+"-1.two.test"), "admin/info/system", "")
	equal(t, "the node behind a node's route", []string{hostOf(system.Node)}, outside[1:2])
	overseer := r.memberAt(call[struct{ Leader string }](solr, "admin/collections?action=OVERSEERSTATUS", "").Leader)
	load := r.load(solr, "books")
	load.progresses()

	// The pause holds the moment at which the ingress has gone and no node has restarted.
	r.Run("pause", app)
	r.apply(plain, "--detach").Exits(0)
	equal(t, "the ingress", r.endpoints()["ingress"], []string{route})
	equal(t, "the endpoints that the nodes advertise", r.endpoints()["member"], outside)
	r.awaitAnswer(r.client(common+".one.test"), "admin/info/health", http.StatusNotFound)
	r.Run("resume", app)
	second := r.Settled(app, 3)
	if order := r.restartOrder(first); order[2] != overseer.ID {
		t.Errorf("the order was %v, and the overseer was %s", order, overseer.ID)
	}
	direct := []string{"search-0.search.internal", "search-1.search.internal", "search-2.search.internal"}
	equal(t, "the replicas' hosts", slices.Compact(hosts(r.green(solr))), direct)
	equal(t, "the old endpoints", r.endpoints()["member"], nil)
	load.progresses()

	// Solr goes on with the move while belay has no server, and the next one sees it out.
	r.Run("scale", app, "2", "--detach")
	r.Await(func() error {
		move := call[struct{ Status struct{ State string } }](solr,
			"admin/collections?action=REQUESTSTATUS&requestid=belay-search-move-2", "")
		if state := move.Status.State; state != "submitted" && state != "running" {
			return fmt.Errorf("the move is %s", state)
		}
		return nil
	})
	server.Stop(syscall.SIGKILL)
	server.Start()
	r.Run("scale", app, "2")
	equal(t, "the nodes that stay", ids(r.Settled(app, 2)), ids(second[:2]))
	equal(t, "the replicas' hosts", hosts(r.green(solr)), []string{direct[0], direct[0], direct[1], direct[1]})
	equal(t, "the nodes' endpoints", r.endpoints()["headless"], direct)
	r.awaitVolumes(2 + 3)

	r.Run("scale", app, "1", "--detach")
	r.awaitStatus(app, "of books/shard2: each node that stays and is live has that shard already")
	r.Run("scale", app, "2")
	equal(t, "the nodes after an impossible move", ids(r.Settled(app, 2)), ids(second[:2]))
	load.verify(2)

	// The load has ended, because Solr 10.0 takes each new connection to ZooKeeper for a new session.
	r.Run("restart", ensemble)
	r.restartOrder(servers)

	r.Start("delete", ensemble).Exits(1).Says("in use by " + app)
	r.Start("scale", ensemble, "5").Exits(1).Says("cannot go from 3 to 5")
	since := len(r.Events())
	r.Run("delete", app)
	r.wantEnsembleLast(r.Events()[since:])
	r.awaitVolumes(3) // The ensemble's policy is its own.
	r.awaitNoProcess()
}

func (r *rig) wantEnsembleLast(events []cluster.Event) {
	r.t.Helper()
	gone := slices.IndexFunc(events, func(e cluster.Event) bool { return e.Type == "app.deleted" && e.App == app })
	touched := slices.IndexFunc(events, func(e cluster.Event) bool { return e.App == ensemble })
	if gone < 0 || touched < gone || !slices.ContainsFunc(events,
		func(e cluster.Event) bool { return e.Type == "app.deleted" && e.App == ensemble }) {
		r.t.Errorf("the ensemble did not go, or not after the cloud: %+v", events)
	}
}

// wantListeners checks that the members listen on their own ports, and nowhere else.
func (r *rig) wantListeners(nodes, servers []cluster.Instance) {
	r.t.Helper()
	var main, allowed []string
	for _, member := range slices.Concat(nodes, servers) {
		main = append(main, member.Address)
		ip, _, _ := strings.Cut(member.Address, ":")
		for _, port := range member.ExtraPorts {
			allowed = append(allowed, fmt.Sprintf("%s:%d", ip, port))
		}
	}
	slices.Sort(main)
	got := slices.DeleteFunc(cluster.Listeners(r.MemberProcesses()), func(address string) bool {
		return slices.Contains(allowed, address)
	})
	equal(r.t, "the listeners", got, main)
}
