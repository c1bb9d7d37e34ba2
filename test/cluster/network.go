package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	bridge = "switch"
	// BridgeIP is where the database, the commands and the load are.
	BridgeIP = "192.0.2.1"
	// nobody is a hardware address that no machine has.
	nobody = "02:00:00:00:00:ff"
)

// Network is a bridge in the test's own namespace, with a namespace for each machine. Those have no names and
// last only while something uses them, so however the test ends, nothing is left.
type Network struct {
	t     testing.TB
	dir   string
	hosts map[string]*host
	// machines is what the cluster needs to know of the hosts.
	machines map[string]Machine
}

type host struct {
	ip, mac   string
	namespace *os.File
}

// NeedNamespaces skips a test that cannot make them, and ends one that is not in its own.
func NeedNamespaces(t testing.TB) {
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
	if !isolated() {
		t.Fatal("the test is not known to have a network namespace of its own")
	}
}

// isolated reports whether the tests have a network namespace other than their supervisor's.
func isolated() bool {
	own, _ := os.Readlink("/proc/self/ns/net")
	outer, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", os.Getppid()))
	return err == nil && own != outer
}

// Network gives each of the daemons of these names a machine of its own. Only one test of a package may have one at a
// time.
func (c *Cluster) Network(names ...string) *Network {
	t := c.t
	t.Helper()
	n := &Network{t: t, dir: c.Dir, hosts: map[string]*host{}, machines: map[string]Machine{}}
	c.Machines = n.machines
	n.ip("link", "set", "lo", "up")
	// Left alone, a bridge's address changes with its ports.
	n.ip("link", "add", "name", bridge, "address", "02:00:00:00:00:01", "type", "bridge")
	t.Cleanup(func() {
		for name := range n.hosts {
			n.removeNamespace(name)
		}
		n.ip("link", "delete", "dev", bridge)
	})
	n.ip("address", "add", BridgeIP+"/24", "dev", bridge)
	n.ip("link", "set", "dev", bridge, "up")
	for i, name := range names {
		n.hosts[name] = &host{ip: fmt.Sprint("192.0.2.", 10+i), mac: fmt.Sprint("02:00:00:00:00:", 10+i)}
		n.Boot(name)
	}
	return n
}

// Boot gives a machine a new boot ID and a new namespace, which knows nothing of earlier connections.
func (n *Network) Boot(name string) {
	n.t.Helper()
	h := n.hosts[name]
	n.removeNamespace(name)
	h.namespace = n.newNamespace()
	machine := Machine{
		IP:      h.ip,
		Network: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.namespace.Fd()),
		BootID:  filepath.Join(n.dir, rand.Text()),
	}
	n.must(os.WriteFile(machine.BootID, []byte(filepath.Base(machine.BootID)+"\n"), 0o644))
	n.machines[name] = machine

	n.ip("link", "add", "name", name, "up", "type", "veth", "peer", "name", "eth0", "address", h.mac,
		"netns", machine.Network)
	n.ipOn(name, "address", "add", h.ip+"/24", "dev", "eth0")
	n.ipOn(name, "link", "set", "lo", "up")
	n.ipOn(name, "link", "set", "eth0", "up")
	n.Plug(name)
}

// newNamespace takes one over from a process that is started in it.
func (n *Network) newNamespace() *os.File {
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

// Listen listens on a machine, for the test itself to answer.
func (n *Network) Listen(name, address string) net.Listener {
	n.t.Helper()
	var listener net.Listener
	n.must(n.on(name, func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	return listener
}

// Dial connects from a machine to an IP address and a port.
func (n *Network) Dial(name, address string, timeout time.Duration) (conn net.Conn, _ error) {
	err := n.on(name, func() (err error) {
		conn, err = net.DialTimeout("tcp", address, timeout)
		return err
	})
	return conn, err
}

// on has the sockets that a function opens, in its own goroutine, be a machine's.
func (n *Network) on(name string, do func() error) error {
	failure := make(chan error)
	go func() {
		runtime.LockOSThread()
		own, err := os.Open("/proc/thread-self/ns/net")
		if err == nil {
			defer own.Close()
			err = unix.Setns(int(n.hosts[name].namespace.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			err = do()
			// It may be the first thread, by which the whole process is known.
			err = errors.Join(err, unix.Setns(int(own.Fd()), unix.CLONE_NEWNET))
		}
		failure <- err
	}()
	return <-failure
}

func (n *Network) removeNamespace(name string) {
	n.t.Helper()
	if h := n.hosts[name]; h.namespace != nil {
		n.ip("link", "delete", "dev", name)
		n.must(h.namespace.Close())
		h.namespace = nil
	}
}

// Unplug has all that a machine sends or is sent get lost. Its link stays up, so it is not told.
func (n *Network) Unplug(name string) { n.ip("link", "set", "dev", name, "nomaster") }

// Plug undoes Unplug.
func (n *Network) Plug(name string) { n.ip("link", "set", "dev", name, "master", bridge) }

// Sever has what passes between a machine and some others get lost, by having each address it to nobody.
func (n *Network) Sever(name string, others ...string) (heal func()) {
	each := func(verb string, more ...string) {
		for _, other := range others {
			n.ipOn(name, append([]string{"neighbour", verb, n.hosts[other].ip, "dev", "eth0"}, more...)...)
			n.ipOn(other, append([]string{"neighbour", verb, n.hosts[name].ip, "dev", "eth0"}, more...)...)
		}
	}
	each("replace", "lladdr", nobody, "nud", "permanent")
	return func() { each("delete") }
}

func (n *Network) ip(args ...string) {
	n.t.Helper()
	n.run(exec.Command("ip", args...))
}

func (n *Network) ipOn(name string, args ...string) {
	n.t.Helper()
	n.Run(name, append([]string{"ip"}, args...)...)
}

// Run runs a command on a machine, and returns what it printed.
func (n *Network) Run(name string, command ...string) string {
	n.t.Helper()
	return n.run(n.Command(name, command...))
}

// Command returns one that will run on a machine.
func (n *Network) Command(name string, command ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--net=" + n.machines[name].Network}, command...)...)
}

func (n *Network) run(command *exec.Cmd) string {
	n.t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%s: %v: %s", command, err, output)
	}
	return string(output)
}

func (n *Network) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
