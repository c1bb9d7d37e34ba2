package api

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/feeds"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/certs/keypair"
	"github.com/belay-run/belay/internal/server/commands"
	"github.com/belay-run/belay/internal/server/machines"
)

func TestOnlyRoutersThatTakeHTTPSGetKeysAndTheCAWaitsForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTestCluster(t, 1)
		machine := c.tokens[testCells[0]]
		for _, arrival := range []machines.JoinRequest{
			{ID: "secure", HTTPSAddress: "127.0.0.1:443"},
			{ID: "plain", Address: "127.0.0.1:80"},
			{ID: "proxy", Address: "127.0.0.1:0", HTTPSAddress: "127.0.0.1:443", Proxy: true},
		} {
			for router := range c.writer.Snapshot().Routers() {
				arrival.Running = append(arrival.Running, router.Id)
			}
			_, err := c.control.Machines.JoinRouter(c.ctx, machine, arrival)
			c.ok(err)
		}
		web := calling("web")
		web.Routes = []*model.Route{{Host: "web.test"}}
		web.Tls = &model.Tls{Auto: true}
		_, err := commands.New(c.control).Apply(c.ctx, []*model.Manifest{web})
		c.ok(err)
		before := c.writer.Snapshot()
		pair := keypair.Pair{
			Chain: []byte("chain"),
			Key:   []byte("key"),
			Leaf:  &x509.Certificate{NotAfter: time.Now().Add(time.Hour)},
		}
		store := certs.Store{Writer: c.writer, Routers: c.control.Machines.Routers}
		c.ok(store.RecordIssued(c.ctx, "web.test", certs.Account{URL: "https://ca.test"}, pair))
		_, err = store.Reconcile(c.ctx, c.writer.Snapshot())
		c.ok(err)

		answerable := make(chan error, 1)
		go func() { answerable <- store.SetChallenge(c.ctx, "web.test", &model.Challenge{Token: "token"}) }()
		synctest.Wait()
		update := c.writer.Since(before)
		for id, want := range map[string]string{
			"secure": "token key;token key;",
			"plain":  "token ;token ;",
			"proxy":  "",
		} {
			got := ""
			router := update.Snapshot.Router(id)
			hosts := feeds.WithSecureHosts(feeds.WholeTable(c.control, update.Snapshot), router, nil,
				update).GetSecureHosts()
			for _, host := range append(hosts, feeds.WithSecureHosts(nil, router, before, update).GetSecureHosts()...) {
				got += fmt.Sprintf("%s %s;", host.ChallengeToken, host.Key)
			}
			if got != want {
				t.Errorf("%s gets %q in a whole table and in a change, want %q", id, got, want)
			}
		}

		for router := range update.Snapshot.Routers() {
			if router.Proxy {
				continue
			}
			time.Sleep(time.Second)
			if len(answerable) > 0 {
				t.Fatalf("the CA may begin before %s has confirmed", router.Id)
			}
			c.ok(c.control.Machines.Confirm(c.ctx, update.Snapshot.Token(router.Owner), router.Id,
				machines.Confirmation{Number: 1, History: update.Snapshot.Term(), Applied: update.Snapshot.Head.Seq}))
		}
		time.Sleep(time.Second)
		if len(answerable) == 0 {
			t.Fatal("the CA may not begin, though all have confirmed")
		}
		c.ok(<-answerable)
	})
}

func TestALimitedTokenLeavesTheCertificateOfASharedHostAlone(t *testing.T) {
	const apply = apiv1.ClusterServiceApplyProcedure
	auto := &model.Tls{Auto: true}
	for name, layout := range map[string]struct {
		route             string
		docs              *model.Manifest
		choosing, leaving bool // Whether they are refused.
	}{
		"apart":                         {"web.test", routed("docs", nil, "docs.test"), false, false},
		"by paths":                      {"web.test", routed("docs", nil, "web.test/docs"), true, true},
		"by paths, both with tls":       {"web.test", routed("docs", fromPair, "web.test/docs"), true, false},
		"over another's host":           {"*.web.test", routed("docs", nil, "a.web.test"), true, true},
		"over a host with its own tls":  {"*.web.test", routed("docs", auto, "a.web.test"), true, false},
		"under another's wildcard host": {"a.web.test", routed("docs", nil, "*.web.test"), true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newClusterWithAuthority(t)
			c.setPair()
			web := routed("web", fromPair, layout.route)
			_, err := commands.New(c.control).Apply(c.ctx, []*model.Manifest{web, layout.docs})
			c.ok(err)
			given := &apiv1.ApplyRequest{Secrets: []*model.GivenSecret{{Name: "pair"}}}
			for what, call := range map[string]struct {
				procedure string
				request   any
				refused   bool
			}{
				"the same again": {apply, applying(web), false},
				"a move to its own": {apply, applying(routed("web", nil), routed("worker", fromPair, layout.route)),
					false},
				"another tls": {apply, applying(routed("web", auto, layout.route)), layout.choosing},
				"secret set": {apiv1.ClusterServiceSetSecretProcedure, &apiv1.SetSecretRequest{Name: "pair"},
					layout.choosing},
				"a Secret in an apply": {apply, given, layout.choosing},
				"no tls":               {apply, applying(routed("web", nil, layout.route)), layout.leaving},
				"no such route":        {apply, applying(routed("web", fromPair, "own.test")), layout.leaving},
				"delete": {apiv1.ClusterServiceDeleteProcedure, &apiv1.DeleteRequest{App: "web"},
					layout.leaving},
			} {
				got := c.refusal([]string{"web", "worker"}, call.procedure, call.request)
				if (got != "") != call.refused || strings.Contains(got, "docs") {
					t.Errorf("%s, %s: the refusal is %q", name, what, got)
				}
				if got := c.refusal([]string{"docs", "web", "worker"}, call.procedure, call.request); got != "" {
					t.Errorf("%s, %s, with a token for both: %s", name, what, got)
				}
			}
		})
	}
}

func TestMembersDoNotBringOrTakeTheCertificateOfAnothersHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClusterWithAuthority(t)
		db := func(domain string) *model.Manifest {
			m := routed("db", &model.Tls{Auto: true})
			m.Instances = new(int32(2))
			m.Spec.Stateful = &model.Stateful{ExposeMembers: domain}
			return m
		}
		docs := routed("docs", nil, model.MemberName("db", 1, "web.test")+"/docs",
			model.MemberName("db", 3, "web.test")+"/docs")
		for _, m := range []*model.Manifest{db("old.test"), db("web.test"), docs} {
			_, err := commands.New(c.control).Apply(c.ctx, []*model.Manifest{m})
			c.ok(err)
		}
		for n, refused := range map[int32]bool{1: true, 2: false, 3: false, 4: true} {
			got := c.refusal([]string{"db"}, apiv1.ClusterServiceScaleProcedure,
				&apiv1.ScaleRequest{App: "db", Instances: n})
			if (got != "") != refused {
				t.Errorf("a scale to %d: the refusal is %q", n, got)
			}
		}
		if c.refusal([]string{"db"}, apiv1.ClusterServiceRollbackProcedure,
			&apiv1.RollbackRequest{App: "db", Revision: 1}) == "" {
			t.Error("it may roll back to another domain")
		}
	})
}
