package firewall

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

const (
	secondIP = "192.0.2.100"
	cellIPv6 = "2001:db8::10"
)

func TestOnlyTheClusterReachesItsInstances(t *testing.T) {
	s := newSite(t, "a", "b", "front", "prometheus")
	s.network.Run("a", "ip", "address", "add", secondIP+"/24", "dev", "eth0")
	for machine, ip := range map[string]string{"a": cellIPv6, "b": "2001:db8::11", outsider: "2001:db8::99"} {
		s.network.Run(machine, "ip", "address", "add", ip+"/64", "dev", "eth0", "nodad")
	}
	s.network.Run(outsider, "ip", "route", "add", "10.217.0.0/16", "via", s.Machines["a"].IP)
	s.network.Run("b", "ip", "route", "add", "10.217.0.0/16", "via", s.Machines["a"].IP)
	// The apps want four ports, and sshd has a fifth. An instance that finds a port taken has all of its ports held for
	// a minute, so the sixth is for the one that has two.
	const sshd, ports = "20000", "20000-20005"
	s.bystander("a", ":"+sshd)
	s.bystander(outsider, ":6379")

	process, container, admin := s.redisApp("process"), s.redisContainer("container", "a"), s.redisApp("admin")
	admin.ExtraPorts, admin.Command[2] = []string{"admin"}, "${PORT_ADMIN}"
	a := s.Cell("a", "--ports", ports, "--allow-from", s.Machines["prometheus"].IP)
	s.Apply(process, container, admin)
	p, c := s.Settled("process", 1)[0], s.Settled("container", 1)[0]
	inside := strings.TrimSpace(s.Run("exec", "container/0", "--", "hostname", "-i").Stdout())
	published := []string{p.Address, c.Address, extraPort(s.Settled("admin", 1)[0], "admin"), at(secondIP, p)}
	all := append([]string{at(cellIPv6, p), inside + ":6379"}, published...)

	s.answers("a", all...)
	s.closed(outsider, all...)
	s.answers("prometheus", published...)
	s.answers(outsider, a.IP+":"+sshd)
	s.bystander("a", at(secondIP, c))
	s.answers(outsider, at(secondIP, c))
	s.callsOut(p.Address)
	s.callsOut(c.Address)
	s.callsOut(s.Machines[outsider].IP + ":6379")

	t.Log("a cell and a router join, and are let in before they serve")
	s.closed("b", all...)
	b := s.Cell("b", "--containerd", "off")
	front := s.Router("front", "--http", ":80")
	must(t, s.ping("front", p.Address))
	must(t, s.ping("b", c.Address))
	s.answers("b", all...)
	if found := s.Start("doctor"); found.Wait() < 0 || strings.Contains(found.Stdout(), "cannot connect") {
		t.Errorf("the doctor takes the filter for a fault: %s", found)
	}

	t.Log("the router moves, and the cell is forgotten")
	front.Stop(syscall.SIGTERM)
	s.network.Run("front", "sh", "-c", "ip address flush dev eth0 && ip address add 192.0.2.101/24 dev eth0")
	front.Start()
	must(t, s.ping("front", p.Address))
	s.network.Run(outsider, "sh", "-c",
		"ip address add "+front.IP+"/32 dev eth0 && ip route add "+a.IP+" dev eth0 src "+front.IP)
	s.closed(outsider, published...)
	s.Run("drain", "b")
	b.Stop(syscall.SIGTERM)
	s.Run("forget", "b")
	s.closes("b", all...)

	t.Log("the firewall is flushed, and the agent is upgraded, killed, and started without a server")
	s.network.Run("a", "nft", "flush", "ruleset")
	s.closes(outsider, p.Address, at(cellIPv6, p))
	a.Hangup()
	s.closed(outsider, all...)
	s.answers("front", published...)
	s.server.Stop(syscall.SIGTERM)
	a.Stop(syscall.SIGKILL)
	s.closed(outsider, all...)
	s.network.Run("a", "nft", "flush", "ruleset")
	a.Launch()
	s.closes(outsider, p.Address, at(cellIPv6, p))
	s.answers("front", published...)
	s.answers("prometheus", published...)
	s.closed(outsider, all...)

	t.Log("the apps are deleted")
	s.server.Start()
	for _, app := range []string{"process", "container", "admin"} {
		s.Run("delete", app)
	}
	s.Await(func() error {
		if tables := s.network.Run("a", "nft", "list", "tables"); strings.Contains(tables, "belay") {
			return fmt.Errorf("the cell still has rules:\n%s", tables)
		}
		return nil
	})
}

func TestANewRouterLosesNoPacketAndARebootOpensNothing(t *testing.T) {
	s := newSite(t, "a", "front")
	a := s.Cell("a")
	web := s.App("web", 1)
	s.Apply(web)
	member := fmt.Sprintf("{kind: StatefulApp, name: db, command: [%s, --port, '${PORT}', --protected-mode, 'no']}",
		s.redis)
	s.ApplyText(member).Exits(0)

	s.Router("front").Get(web.URL("/"))
	rules := s.network.Run("a", "nft", "list", "ruleset")
	if !strings.Contains(rules, "counter packets 0 bytes 0 drop") {
		t.Errorf("the cell has dropped a packet of the router's:\n%s", rules)
	}

	db := s.Settled("db", 1)[0]
	s.answers("front", db.Address)
	s.closed(outsider, db.Address, s.Settled("web", 1)[0].Address)
	a.PowerOff()
	s.network.Boot("a")
	a.Start()
	s.answers("front", db.Address)
	s.closed(outsider, db.Address)
}

func TestCellsThatShareAMachineKeepTheirOwnRules(t *testing.T) {
	s := newSite(t, "a", "prometheus")
	s.network.Run("a", "ip", "address", "add", secondIP+"/24", "dev", "eth0")
	s.Machines["twin"], s.Machines["local"] = s.Machines["a"], s.Machines["a"]
	s.Cell("a", "--tag", "a", "--ports", "20000-20000")
	s.Cell("twin", "--tag", "twin", "--ports", "20000-20000", "--ip", secondIP,
		"--allow-from", s.Machines["prometheus"].IP)
	s.Cell("local", "--tag", "local", "--ports", "20001-20001", "--ip", "127.0.0.2")
	var apps []cluster.App
	for _, name := range []string{"a", "twin", "local"} {
		app := s.redisApp(name)
		app.Tags = []string{name}
		if name != "local" {
			app.Command = append(app.Command, "--bind", "${BELAY_IP}")
		}
		apps = append(apps, app)
	}
	s.Apply(apps...)
	own, twins, local := s.Machines["a"].IP+":20000", secondIP+":20000", secondIP+":20001"

	s.answers("a", own, twins, local)
	s.answers("prometheus", twins)
	s.closed("prometheus", own, local)
	s.Run("delete", "a")
	s.closed(outsider, twins, local)
}

func TestANeighbourCannotReachAPortThatIsPublishedOnLoopback(t *testing.T) {
	s := newSite(t, "a")
	container := s.redisContainer("container", "a")
	s.Cell("a", "--ip", "127.0.0.2", "--allow-from", "0.0.0.0/0")
	s.Apply(container)
	address := s.Settled("container", 1)[0].Address
	s.answers("a", address)
	s.callsOut(address)

	s.network.Run(outsider, "sh", "-c",
		"ip address flush dev lo && echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet && "+
			"ip route add 127.0.0.2 via "+s.Machines["a"].IP)
	const proxy = "127.0.0.2:31000"
	s.bystander("a", proxy)
	s.closed(outsider, address, proxy)
}

func TestACellThatCannotFilterRefusesAPublicAddressAtFirst(t *testing.T) {
	s := newSite(t)
	const nobody = 65534
	dir := filepath.Join(s.Dir, "unprivileged")
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.Chown(dir, nobody, nobody))
	token := strings.TrimSpace(s.Run("token", "create", "--role", "cell").Stdout())
	start := func(flags ...string) *cluster.Command {
		return s.StartAs(nobody, append([]string{
			"cell", "--data-dir", dir, "--join", s.server.API, "--token", token,
		}, flags...)...)
	}
	stop := func(cell *cluster.Command) {
		must(t, syscall.Kill(cell.PID(), syscall.SIGTERM))
		cell.Exits(0)
	}

	start("--ip", cluster.BridgeIP).Exits(1).Says(cluster.BridgeIP, "does not run as root", "--allow-from 0.0.0.0/0")
	start("--allow-from", "10.0.0.0/8").Exits(1).Says(cluster.BridgeIP, "does not run as root")
	if cells := s.Cells(); len(cells) > 0 {
		t.Errorf("a cell that was refused has joined: %v", cells)
	}
	stop(start("--allow-from", "0.0.0.0/0").Says("belay is up"))
	stop(start().Says("belay is up", "cannot keep machines outside the cluster"))
}

func TestUpOnLoopbackClosesPortsTooAndCtrlCLeavesNoRules(t *testing.T) {
	s := newSite(t)
	up := s.Up()
	s.Apply(s.redisApp("redis"))
	redis := s.Settled("redis", 1)[0]
	s.Await(func() error {
		conn, err := net.Dial("tcp", at(cluster.BridgeIP, redis))
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	s.closed(outsider, at(cluster.BridgeIP, redis))

	up.Stop(syscall.SIGINT)
	if rules, err := exec.Command("nft", "list", "ruleset").CombinedOutput(); err != nil || len(rules) > 0 {
		t.Errorf("rules are left (%v):\n%s", err, rules)
	}
}
