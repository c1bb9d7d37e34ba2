package acme

import (
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/belay-run/belay/internal/core/model"
)

func TestNoCAIsCalledForAnOrderThatCannotSucceed(t *testing.T) {
	const public, private = certmagic.LetsEncryptProductionCA, "https://ca.test/dir"
	for _, c := range []struct{ host, ca, want string }{
		{"example.com", "", "--acme-email"},
		{"web.localhost", public, "not a public name"},
		{"intranet", public, "not a public name"},
		{"example.com", public, ""},
		{"web.localhost", private, ""},
	} {
		err := checkOrder(c.host, c.ca)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s at %q: got %v, want %q", c.host, c.ca, err, c.want)
		}
	}
}

func TestManyFailingHostsLeaveTheAccountRoom(t *testing.T) {
	m, began, orders := new(manager), time.Unix(1e9, 0), 0
	failing, renewing := &model.Certificate{Failures: 1}, &model.Certificate{Ca: "https://ca.test"}
	for age := time.Duration(0); age < 12*time.Hour; age += time.Second {
		if now := began.Add(age); m.accountWait(failing, now) <= 0 {
			m.recordFailures(2*maxCalls, now)
			orders += 2 * maxCalls
		}
		// Let's Encrypt allows 300 at once, and one more every 36 s.
		if orders > 300+int(age/(36*time.Second)) || m.accountWait(renewing, began.Add(age)) > 0 {
			t.Fatalf("after %s there were %d orders, or a renewal waits", age, orders)
		}
	}
	if orders < 900 {
		t.Errorf("only %d orders were made", orders)
	}
}
