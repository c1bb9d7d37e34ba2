package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
)

func TestAServerTellsSystemdOfEachStateAndLeavesItsAuthorityForCurl(t *testing.T) {
	c := empty(t)
	socket := "@belay-notify-" + c.NewIP()
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	hears := func(pattern string) {
		t.Helper()
		_ = systemd.SetReadDeadline(time.Now().Add(cluster.Patience))
		message := make([]byte, 1024)
		if n, err := systemd.Read(message); err != nil || !regexp.MustCompile(pattern).Match(message[:n]) {
			t.Fatalf("systemd heard %q, %v; want %q", message[:n], err, pattern)
		}
	}

	server := c.Server(cluster.Env("NOTIFY_SOCKET", socket))
	hears("^READY=1\n")
	authority, _ := os.ReadFile(filepath.Join(server.Dir, "ca.pem"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	conn, err := tls.Dial("tcp", server.API, &tls.Config{RootCAs: roots})
	if err != nil {
		t.Fatalf("ca.pem does not verify the server: %v", err)
	}
	_ = conn.Close()

	server.Signal(syscall.SIGHUP)
	hears("^RELOADING=1\nMONOTONIC_USEC=[0-9]+$")
	hears("^READY=1\nSTATUS=serving$")
	server.Says("msg=upgraded")
	child := regexp.MustCompile(`msg=upgraded .*pid=([0-9]+)`).FindStringSubmatch(server.Stderr())[1]
	if environment, err := os.ReadFile(fmt.Sprintf("/proc/%s/environ", child)); err != nil ||
		strings.Contains(string(environment), "NOTIFY_SOCKET") {
		t.Errorf("the upgraded daemon has the socket too, or cannot be read: %v", err)
	}
	server.Stop(syscall.SIGTERM)
	hears("^STOPPING=1$")
}
