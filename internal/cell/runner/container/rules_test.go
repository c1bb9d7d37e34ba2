package container

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/images"
)

func TestAContainerAsksTheResolversThatItsMachineAsks(t *testing.T) {
	const stub, relay = "# managed\nnameserver 127.0.0.53\noptions edns0\nsearch lan\n", "nameserver 127.0.0.1\n"
	const gateway = "nameserver 10.217.0.1\n"
	for _, c := range []struct{ own, systemd, want string }{
		{"search a b\r\nnameserver\t192.0.2.53\nnameserver ::1\n",
			"nameserver 192.0.2.9", "nameserver 192.0.2.53\nsearch a b\n"},
		{"nameserver 2001:db8::53\nnameserver 192.0.2.53", "", "nameserver 192.0.2.53\n"},
		{stub, "nameserver 192.0.2.9\nsearch lan\n", "nameserver 192.0.2.9\nsearch lan\n"},
		{stub, "", relay + gateway + "options edns0\nsearch lan\n"},
		{stub, "nameserver 127.0.2.1\nnameserver 192.0.2.9", relay + gateway + "options edns0\nsearch lan\n"},
		{"nameserver 127.0.1.1", "nameserver 192.0.2.9", relay + gateway},
		{"nameserver ::1\nnameserver 192.0.2.53", "", relay + "nameserver 192.0.2.53\n"},
		{"nameserver 2001:db8::53", "", relay + gateway},
		{"nameserver 0.0.0.0", "", relay + gateway},
		{"", "", relay + gateway},
	} {
		got, relayed := containerResolvConf(parseResolvConf(c.own), parseResolvConf(c.systemd),
			netip.MustParseAddr("10.217.0.1"), true)
		if string(got) != c.want || relayed != strings.HasPrefix(c.want, relay) {
			t.Errorf("%q gives %q and %t, want %q", c.own, got, relayed, c.want)
		}
	}
}

func TestTheImagesThatWereUsedLastAreKept(t *testing.T) {
	now := time.Now()
	for keep, want := range map[time.Duration]string{0: "1", 150 * time.Minute: "3", 48 * time.Hour: "11"} {
		var unused []images.Image
		for hours := 12; hours > 0; hours-- {
			unused = append(unused, images.Image{
				Name:      strconv.Itoa(hours),
				UpdatedAt: now.Add(-time.Duration(hours) * time.Hour),
			})
		}
		if gone := expired(unused, now.Add(-keep)); gone[0].Name != want || gone[len(gone)-1].Name != "12" {
			t.Errorf("kept for %s, those of %s to %s hours ago go", keep, gone[0].Name, gone[len(gone)-1].Name)
		}
	}
}
