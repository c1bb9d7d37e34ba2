package daemon

import (
	"net/netip"
	"strings"
	"testing"
)

func TestACellFiltersUnlessAllOfIPv4IsAllowed(t *testing.T) {
	for _, c := range []struct {
		flags, variable string
		on              bool
	}{
		{"", "", true},
		{"10.0.0.0/8 0.0.0.0/0", "", false},
		{"", "10.0.0.0/8, 0.0.0.0/0", false},
		{"10.0.0.7", "0.0.0.0/0", true},
		{"::/0", "", true},
	} {
		t.Setenv("BELAY_ALLOW_FROM", c.variable)
		if got, err := parseAllowFrom(strings.Fields(c.flags)); err != nil || got.On != c.on {
			t.Errorf("%+v gives %+v, %v", c, got, err)
		}
	}
	for _, bad := range []string{"prometheus", "10.0.0.0/33", strings.Repeat("10.0.0.1 ", maxAllowFrom+1)} {
		_, err := parseAllowFrom(strings.Fields(bad))
		if err == nil || !strings.HasPrefix(err.Error(), "--allow-from: ") {
			t.Errorf("%.20s gives the error %v", bad, err)
		}
	}
}

func TestPrivateAndCarrierAddressesAreNotPublic(t *testing.T) {
	for address, want := range map[string]bool{
		"203.0.113.5": true, "2001:db8::1": true,
		"10.0.0.1": false, "100.101.1.2": false, "127.0.0.2": false, "169.254.0.9": false, "fd00::1": false,
	} {
		if isPublic(netip.MustParseAddr(address)) != want {
			t.Errorf("%s should be public: %t", address, want)
		}
	}
}
