package firewall

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

func TestContainersWorkUnderFirewalld(t *testing.T) {
	s := newSite(t, "a", "b")
	firewalld := s.firewalld("a")
	container := s.redisContainer("container", "a")
	s.Cell("a", cluster.Env(busVariable, firewalld.bus))
	s.Cell("b", "--containerd", "off")
	s.Apply(container)
	address, elsewhere := s.Settled("container", 1)[0].Address, s.Machines[outsider].IP+":6379"
	s.bystander(outsider, elsewhere)
	s.bystander("a", ":22000")

	for _, step := range []func(){func() {}, firewalld.reload, firewalld.restart} {
		step()
		s.callsOut(elsewhere)
		s.answers("b", address)
		s.closed(outsider, address)
		if s.ping("b", s.Machines["a"].IP+":22000") == nil {
			t.Fatal("firewalld guards nothing")
		}
	}
}

const busVariable = "DBUS_SYSTEM_BUS_ADDRESS"

// firewalld runs on one machine, with its default settings and a system bus of its own.
type firewalld struct {
	*site
	machine, usr, dir, bus string
	stop                   func()
}

func (s *site) firewalld(machine string) *firewalld {
	f := &firewalld{site: s, machine: machine, usr: filepath.Join(need(s.t, "firewalld"), "../.."), dir: s.t.TempDir()}
	socket, settings := filepath.Join(f.dir, "bus"), filepath.Join(f.dir, "bus.conf")
	f.bus = "unix:path=" + socket
	must(s.t, os.WriteFile(settings, fmt.Appendf(nil, `<busconfig><listen>%s</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`, f.bus), 0o600))
	f.background(exec.Command(need(s.t, "dbus-daemon"), "--nofork", "--config-file", settings))
	s.Await(func() error {
		_, err := os.Stat(socket)
		return err
	})
	must(s.t, os.Symlink(f.usr+"/../etc/firewalld/firewalld.conf", filepath.Join(f.dir, "firewalld.conf")))
	f.start()
	return f
}

func (f *firewalld) background(command *exec.Cmd) (stop func()) {
	command.Env = append(os.Environ(), busVariable+"="+f.bus)
	command.Stdout, command.Stderr = f.t.Output(), f.t.Output()
	must(f.t, command.Start())
	stop = sync.OnceFunc(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait() // It has only to be gone.
	})
	f.t.Cleanup(stop)
	return stop
}

func (f *firewalld) start() {
	f.stop = f.background(f.network.Command(f.machine, f.usr+"/sbin/firewalld",
		"--nofork", "--nopid", "--log-target", "console",
		"--default-config", f.usr+"/lib/firewalld", "--system-config", f.dir))
	f.Await(func() error { return f.tell("--state") })
}

func (f *firewalld) tell(flag string) error {
	command := f.network.Command(f.machine, f.usr+"/bin/firewall-cmd", flag)
	command.Env = append(os.Environ(), busVariable+"="+f.bus)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("firewall-cmd %s: %w: %s", flag, err, output)
	}
	return nil
}

func (f *firewalld) reload() { must(f.t, f.tell("--reload")) }

func (f *firewalld) restart() {
	f.stop()
	f.start()
}
