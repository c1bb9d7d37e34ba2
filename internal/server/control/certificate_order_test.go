package control_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/control"
)

func TestTheDefaultCANeverTakesOverFromAChosenOne(t *testing.T) {
	inWorld(t, func(w *world) {
		const public, private, other = "https://public.test", "https://private.test", "https://other.test"
		server, fresh := control.Account{Email: "ops@example.com"}, new(model.Certificate)
		issued := &model.Certificate{Ca: private, RenewAt: timestamppb.New(time.Now().Add(time.Hour))}
		orders := func(when string, own control.Account, c *model.Certificate, want string) control.Account {
			w.ok(w.RememberCA(w.ctx, w.now(), own))
			account := control.OrderingAt(w.now(), own).For(c, public).Account
			if account.URL != want {
				t.Errorf("%s: the CA is %q, want %q", when, account.URL, want)
			}
			return account
		}
		orders("with no flag", control.Account{}, fresh, "")
		orders("with only an address", server, fresh, public)
		orders("for a host that has a CA", server, issued, private)

		machine := w.enrol("front")
		_, err := w.JoinRouter(w.ctx, machine, control.Arrival{
			ID:           "front",
			HTTPSAddress: "127.0.0.1:443",
			Account:      control.Account{URL: private},
		})
		w.ok(err)
		orders("with the router", server, fresh, private)
		w.ok(w.LeaveRouter(w.ctx, machine, "front", nil))
		orders("for a new host, without the router", server, fresh, private)
		if control.OrderTime(issued, orders("for an old host, without the router", server, issued, private),
			time.Now()).IsZero() {
			t.Error("the old host is ordered again")
		}
		orders("with no flag left", control.Account{}, issued, "")

		orders("with another URL", control.Account{URL: other}, issued, other)
		orders("under a leader that lacks that URL", server, fresh, other)
		orders("with the default's own URL", control.Account{URL: public}, issued, public)
	})
}
