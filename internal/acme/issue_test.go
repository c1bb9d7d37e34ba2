package acme

import (
	"strings"
	"testing"

	"github.com/caddyserver/certmagic"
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
		if err := checkOrder(c.host, c.ca); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s at %q: got %v, want %q", c.host, c.ca, err, c.want)
		}
	}
}
