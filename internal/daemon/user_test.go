package daemon

import (
	"net/netip"
	"os"
	"testing"
)

func TestOneAddressBeyondLoopbackTakesRootFromApps(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root has a default user")
	}
	for name, open := range map[string]func(*daemon){
		"--api":     func(d *daemon) { d.api = ":7400" },
		"--http":    func(d *daemon) { d.http = "0.0.0.0:80" },
		"--https":   func(d *daemon) { d.https = "[::]:443" },
		"--health":  func(d *daemon) { d.health = "192.0.2.1:81" },
		"--bbs":     func(d *daemon) { d.bbs = "bbs.example.com:8889" },
		"--metrics": func(d *daemon) { d.metrics = ":9100" },
		"--ip":      func(d *daemon) { d.cellConfig.IP = netip.MustParseAddr("192.0.2.1") },
		"--join":    func(d *daemon) { d.machineClient.Addresses = []string{"127.0.0.1:7400", "192.0.2.1:7400"} },
	} {
		d := new(daemon)
		d.cellConfig.IP = netip.MustParseAddr("127.0.0.1")
		open(d)
		if d.chooseDefaultUser() == "" {
			t.Errorf("with %s beyond loopback, apps run as root", name)
		}
	}
	if !allLoopback([]string{"", "localhost:80", "127.3.2.1:80", "[::1]:80"}) {
		t.Error("a loopback address is not taken for one")
	}
}
