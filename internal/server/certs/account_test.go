package certs_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/clustertest"
	"github.com/belay-run/belay/internal/server/machines"
)

func TestTheDefaultCANeverTakesOverFromAChosenOne(t *testing.T) {
	clustertest.Run(t, func(w *clustertest.World) {
		const public, private, other = "https://public.test", "https://private.test", "https://other.test"
		server, fresh := certs.Account{Email: "ops@example.com"}, new(model.Certificate)
		issued := &model.Certificate{Ca: private, RenewAt: timestamppb.New(time.Now().Add(time.Hour))}
		orders := func(when string, own certs.Account, c *model.Certificate, want string) certs.Account {
			w.OK(certs.Store{Writer: w.Writer}.RememberCA(w.Ctx, w.Snapshot(), own))
			account := certs.OrderConfigAt(w.Snapshot(), own).For(c, public).Account
			if account.URL != want {
				t.Errorf("%s: the CA is %q, want %q", when, account.URL, want)
			}
			return account
		}
		orders("with no flag", certs.Account{}, fresh, "")
		orders("with only an address", server, fresh, public)
		orders("for a host that has a CA", server, issued, private)

		machine := w.Enrol("front")
		_, err := w.Machines.JoinRouter(w.Ctx, machine, machines.JoinRequest{
			ID:           "front",
			HTTPSAddress: "127.0.0.1:443",
			Account:      certs.Account{URL: private},
		})
		w.OK(err)
		orders("with the router", server, fresh, private)
		w.OK(w.Machines.LeaveRouter(w.Ctx, machine, "front", nil))
		orders("for a new host, without the router", server, fresh, private)
		account := orders("for an old host, without the router", server, issued, private)
		if certs.OrderTime(issued, account, time.Now()).IsZero() {
			t.Error("the old host is ordered again")
		}
		orders("with no flag left", certs.Account{}, issued, "")

		orders("with another URL", certs.Account{URL: other}, issued, other)
		orders("under a leader that lacks that URL", server, fresh, other)
		orders("with the default's own URL", certs.Account{URL: public}, issued, public)
	})
}
