package containers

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

// startResolver runs dnsmasq on loopback. It knows one name, and asks no other server.
func (s *site) startResolver() (ip string) {
	const dnsmasq = "/usr/sbin/dnsmasq"
	if _, err := os.Stat(dnsmasq); err != nil {
		s.t.Skip("it needs dnsmasq")
	}
	ip = s.NewIP()
	command := exec.Command(dnsmasq, "--no-daemon", "--conf-file=/dev/null",
		"--no-resolv", "--no-hosts", "--bind-interfaces", "--listen-address="+ip,
		"--local=/office.test/", "--host-record=wiki.office.test,192.0.2.7", "--txt-record=wiki.office.test,known")
	if err := command.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait() // It has only to be gone.
	})
	s.Await(func() error {
		conn, err := net.Dial("tcp", ip+":53")
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return ip
}

func TestAContainerUsesAResolverOnItsMachinesLoopback(t *testing.T) {
	s := newSite(t)
	conf := filepath.Join(s.Dir, "resolv.conf")
	// Nothing listens at the first address.
	err := os.WriteFile(conf,
		[]byte("nameserver "+s.NewIP()+"\nnameserver "+s.startResolver()+"\nsearch office.test\n"), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	s.Machines = map[string]cluster.Machine{"up": {IP: s.NewIP(), ResolvConf: conf}}
	up := s.Up()
	s.Apply(cluster.App{Name: "web", Image: s.registry.Push("web:1", s.declaring(""))})
	first := s.Settled("web", 1)[0]
	resolves := func(when string) {
		t.Helper()
		const textQuery = `\0\42\0\1\1\0\0\1\0\0\0\0\0\0\4wiki\6office\4test\0\0\20\0\1`
		answers := s.sh("web/0", `nslookup -type=a wiki; printf '`+textQuery+`' | nc 127.0.0.1 53 | strings; true`)
		if !strings.Contains(answers, "192.0.2.7") || !strings.Contains(answers, "known") {
			t.Errorf("%s, the answers over UDP and TCP are %q", when, answers)
		}
	}
	resolves("at first")

	up.Stop(syscall.SIGKILL)
	up.Start()
	equal(t, "the container", s.Settled("web", 1)[0].PID, first.PID)
	resolves("with a new agent")

	if outcome := up.Hangup(); !strings.Contains(outcome, "msg=upgraded") {
		t.Fatal(outcome)
	}
	resolves("after an upgrade")

	// No relay's sockets may keep the container's network in being, though the first agent's process lives on.
	link := s.sh("web/0", "cat /sys/class/net/eth0/iflink")
	s.Run("delete", "web")
	s.Await(func() error {
		links, err := exec.Command("ip", "-oneline", "link").Output()
		if err == nil && strings.Contains("\n"+string(links), "\n"+link+":") {
			err = fmt.Errorf("the machine still has its link %s", link)
		}
		return err
	})
}
