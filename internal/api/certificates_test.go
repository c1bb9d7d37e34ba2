package api

import (
	"crypto/x509"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/keypair"
	"github.com/belay-run/belay/internal/model"
)

func TestOnlyRoutersThatTakeHTTPSGetKeysAndTheCAWaitsForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChurn(t, 1)
		machine := c.tokens[churnCells[0]]
		for _, arrival := range []control.Arrival{
			{ID: "secure", HTTPSAddress: "127.0.0.1:443"},
			{ID: "plain", Address: "127.0.0.1:80"},
			{ID: "proxy", Address: "127.0.0.1:0", HTTPSAddress: "127.0.0.1:443", Proxy: true},
		} {
			for router := range c.writer.Snapshot().Routers() {
				arrival.Running = append(arrival.Running, router.Id)
			}
			_, err := c.control.JoinRouter(c.ctx, machine, arrival)
			c.ok(err)
		}
		web := calling("web")
		web.Routes, web.Tls = []*model.Route{{Host: "web.test"}}, &model.Tls{Auto: true}
		_, err := c.control.Apply(c.ctx, []*model.Manifest{web})
		c.ok(err)
		before := c.writer.Snapshot()
		pair := keypair.Pair{Chain: []byte("chain"), Key: []byte("key"), Leaf: &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}}
		c.ok(c.control.Issued(c.ctx, "web.test", control.Account{URL: "https://ca.test"}, pair))
		_, err = c.control.TendCertificates(c.ctx, c.writer.Snapshot())
		c.ok(err)

		answerable := make(chan error, 1)
		go func() { answerable <- c.control.SetChallenge(c.ctx, "web.test", &model.Challenge{Token: "token"}) }()
		synctest.Wait()
		update := c.writer.Since(before)
		for id, want := range map[string]string{"secure": "token key;token key;", "plain": "token ;token ;", "proxy": ""} {
			got, router := "", update.Snapshot.Router(id)
			hosts := withSecureHosts(wholeTable(c.control, update.Snapshot), router, nil, update).GetSecureHosts()
			for _, host := range append(hosts, withSecureHosts(nil, router, before, update).GetSecureHosts()...) {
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
			if time.Sleep(time.Second); len(answerable) > 0 {
				t.Fatalf("the CA may begin before %s has confirmed", router.Id)
			}
			c.ok(c.control.Confirm(c.ctx, update.Snapshot.Token(router.Owner), router.Id,
				control.Confirmation{Number: 1, History: update.Snapshot.Term(), Applied: update.Snapshot.Head.Seq}))
		}
		if time.Sleep(time.Second); len(answerable) == 0 {
			t.Fatal("the CA may not begin, though all have confirmed")
		}
		c.ok(<-answerable)
	})
}
