package faults

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/belay-run/belay/test/cluster"
)

const (
	bridge = "switch"
	// bridgeIP is where the database, the commands and the load are.
	bridgeIP = "192.0.2.1"
	// nobody is a hardware address that no machine has.
	nobody = "02:00:00:00:00:ff"
)

// network is a bridge in the test's own namespace, with a namespace for each machine. Those have no names and
// last only while something uses them, so however the test ends, nothing is left.
type network struct {
	t     *testing.T
	dir   string
	hosts map[string]*host
	// machines is what the cluster needs to know of the hosts.
	machines map[string]cluster.Machine
}

type host struct {
	ip, mac   string
	namespace *os.File
}

// needNamespaces skips a test that cannot make them, and ends one that is not in its own.
func needNamespaces(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("an end-to-end test")
	}
	if os.Geteuid() != 0 {
		t.Skip("it needs root, to make network namespaces")
	}
	if _, err := exec.LookPath("ip"); err != nil {
		t.Skip("it needs iproute2")
	}
	own, _ := os.Readlink("/proc/self/ns/net")
	if outer, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", os.Getppid())); err != nil || own == outer {
		t.Fatalf("the test is not known to have a network namespace of its own: %s, %s, %v", own, outer, err)
	}
}

func newNetwork(t *testing.T, dir string, names ...string) *network {
	t.Helper()
	n := &network{t: t, dir: dir, hosts: map[string]*host{}, machines: map[string]cluster.Machine{}}
	n.ip("link", "set", "lo", "up")
	// Left alone, a bridge's address changes with its ports.
	n.ip("link", "add", "name", bridge, "address", "02:00:00:00:00:01", "type", "bridge")
	t.Cleanup(func() {
		for name := range n.hosts {
			n.scrap(name)
		}
		n.ip("link", "delete", "dev", bridge)
	})
	n.ip("address", "add", bridgeIP+"/24", "dev", bridge)
	n.ip("link", "set", "dev", bridge, "up")
	for i, name := range names {
		n.hosts[name] = &host{ip: fmt.Sprint("192.0.2.", 10+i), mac: fmt.Sprint("02:00:00:00:00:", 10+i)}
		n.boot(name)
	}
	return n
}

// boot gives a machine a new boot ID and a new namespace, which knows nothing of earlier connections.
func (n *network) boot(name string) {
	n.t.Helper()
	h := n.hosts[name]
	n.scrap(name)
	h.namespace = n.newNamespace()
	machine := cluster.Machine{
		IP: h.ip, Network: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.namespace.Fd()), BootID: filepath.Join(n.dir, rand.Text()),
	}
	n.must(os.WriteFile(machine.BootID, []byte(filepath.Base(machine.BootID)+"\n"), 0o644))
	n.machines[name] = machine

	n.ip("link", "add", "name", name, "up", "type", "veth", "peer", "name", "eth0", "address", h.mac, "netns", machine.Network)
	n.ipOn(name, "address", "add", h.ip+"/24", "dev", "eth0")
	n.ipOn(name, "link", "set", "lo", "up")
	n.ipOn(name, "link", "set", "eth0", "up")
	n.plug(name)
}

// newNamespace takes one over from a process that is started in it.
func (n *network) newNamespace() *os.File {
	n.t.Helper()
	holder := exec.Command("cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	input, err := holder.StdinPipe()
	n.must(err)
	n.must(holder.Start())
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid))
	n.must(input.Close())
	n.must(holder.Wait())
	n.must(err)
	return namespace
}

func (n *network) scrap(name string) {
	n.t.Helper()
	if h := n.hosts[name]; h.namespace != nil {
		n.ip("link", "delete", "dev", name)
		n.must(h.namespace.Close())
		h.namespace = nil
	}
}

// unplug has all that a machine sends or is sent get lost. Its link stays up, so it is not told.
func (n *network) unplug(name string) { n.ip("link", "set", "dev", name, "nomaster") }

func (n *network) plug(name string) { n.ip("link", "set", "dev", name, "master", bridge) }

// sever has what passes between a machine and some others get lost, by having each address it to nobody.
func (n *network) sever(name string, others ...string) (heal func()) {
	each := func(verb string, more ...string) {
		for _, other := range others {
			n.ipOn(name, append([]string{"neighbour", verb, n.hosts[other].ip, "dev", "eth0"}, more...)...)
			n.ipOn(other, append([]string{"neighbour", verb, n.hosts[name].ip, "dev", "eth0"}, more...)...)
		}
	}
	each("replace", "lladdr", nobody, "nud", "permanent")
	return func() { each("delete") }
}

func (n *network) ip(args ...string) {
	n.t.Helper()
	n.run(exec.Command("ip", args...))
}

func (n *network) ipOn(name string, args ...string) {
	n.t.Helper()
	n.run(exec.Command("nsenter", append([]string{"--net=" + n.machines[name].Network, "ip"}, args...)...))
}

func (n *network) run(command *exec.Cmd) {
	n.t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		n.t.Fatalf("%s: %v: %s", command, err, output)
	}
}

func (n *network) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
