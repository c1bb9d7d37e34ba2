package container

import (
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/images"
)

func TestAContainerGetsOnlyResolversThatItCanReach(t *testing.T) {
	const stub = "# managed\nnameserver 127.0.0.53\noptions edns0\nsearch lan\n"
	for _, c := range []struct{ own, upstream, want string }{
		{"search a b\r\nnameserver ::1\nnameserver\t192.0.2.53\n", "nameserver 192.0.2.9", "nameserver 192.0.2.53\nsearch a b\n"},
		{stub, "nameserver 192.0.2.9\nsearch lan\n", "nameserver 192.0.2.9\nsearch lan\n"},
		{stub, "", "nameserver 10.217.0.1\noptions edns0\nsearch lan\n"},
	} {
		if got := string(reachableResolvers(netip.MustParseAddr("10.217.0.1"), c.own, c.upstream)); got != c.want {
			t.Errorf("%q gives %q, want %q", c.own, got, c.want)
		}
	}
}

func TestTheImagesThatWereUsedLastAreKept(t *testing.T) {
	now := time.Now()
	for keep, want := range map[time.Duration]string{0: "1", 150 * time.Minute: "3", 48 * time.Hour: "11"} {
		var unused []images.Image
		for hours := 12; hours > 0; hours-- {
			unused = append(unused, images.Image{Name: strconv.Itoa(hours), UpdatedAt: now.Add(-time.Duration(hours) * time.Hour)})
		}
		if gone := expired(unused, now.Add(-keep)); gone[0].Name != want || gone[len(gone)-1].Name != "12" {
			t.Errorf("kept for %s, those of %s to %s hours ago go", keep, gone[0].Name, gone[len(gone)-1].Name)
		}
	}
}
