package cli

import (
	"context"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/belay-run/belay/internal/client"
)

func TestOnlyAServerOnThisMachineIsToBeStartedWithUp(t *testing.T) {
	for _, c := range []struct {
		address string
		cause   error
		want    string
	}{
		{"127.0.0.1:7400", syscall.ECONNREFUSED, "Start one with `belay up`"},
		{"127.0.0.1:7400", context.DeadlineExceeded, "restart it"},
		{"192.0.2.1:7400", syscall.ECONNREFUSED, "Start belay on that machine"},
		{"192.0.2.1:7400", syscall.EHOSTUNREACH, "Its machine is down"},
		{"192.0.2.1:7400", context.DeadlineExceeded, "`belay restore`"},
		{"one.example:7400", &net.DNSError{Err: "no such host"}, "DNS"},
	} {
		failure := &client.UnreachableError{Addresses: []string{c.address}, Causes: []error{&net.OpError{Err: c.cause}}}
		got := Describe(withAdvice(failure))
		if !strings.Contains(got, c.want) || strings.Contains(got, "belay up") != strings.Contains(c.want, "belay up") {
			t.Errorf("%s, %v: got %q; want %q", c.address, c.cause, got, c.want)
		}
	}
}
