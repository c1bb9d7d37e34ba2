// Package firewall tests who can connect to instances, with each machine a network namespace.
package firewall

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/belay-run/belay/test/cluster"
	"github.com/belay-run/belay/test/registry"
)

func TestMain(m *testing.M) { os.Exit(cluster.MainInNamespaces(m)) }

// outsider is a machine on the cluster's network that never joins it.
const outsider = "outsider"

// silence is how long a connection may go unanswered before it counts as dropped. The kernel answers at once.
const silence = 200 * time.Millisecond

// site has a server beside the test, and machines on which nothing runs yet.
type site struct {
	*cluster.Cluster
	t       *testing.T
	network *cluster.Network
	server  *cluster.Daemon
	redis   string
}

func newSite(t *testing.T, machines ...string) *site {
	t.Helper()
	cluster.NeedNamespaces(t)
	need(t, "nft")
	s := &site{Cluster: cluster.New(t), t: t, redis: need(t, "redis-server")}
	s.network = s.Network(append(machines, outsider)...)
	s.Machines["server"] = cluster.Machine{IP: cluster.BridgeIP}
	s.server = s.Server()
	return s
}

func need(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skip("it needs " + program)
	}
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// redisApp listens on every address, and answers anyone, as Redis does in its official image.
func (s *site) redisApp(name string) cluster.App {
	return cluster.App{
		Name:      name,
		Instances: 1,
		Command:   []string{s.redis, "--port", "${PORT}", "--protected-mode", "no", "--save", ""},
	}
}

// redisContainer starts containerd, so it comes before the cells. These machines can pull its image.
func (s *site) redisContainer(name string, machines ...string) cluster.App {
	s.Containerd()
	images := registry.New(s.t)
	for _, machine := range machines {
		images.Serve(s.network.Listen(machine, images.Host))
	}
	app := s.redisApp(name)
	app.Port = 6379
	app.Image = images.Push("redis:7", registry.Image{
		Layers: []*registry.Layer{registry.Base(s.t).Program(s.redis, s.redis)},
	})
	return app
}

func (s *site) ping(from, address string) error {
	conn, err := s.network.Dial(from, address, silence)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(cluster.Patience))
	fmt.Fprint(conn, "PING\r\n")
	answer, err := bufio.NewReader(conn).ReadString('\n')
	if answer != "+PONG\r\n" {
		return errors.Join(fmt.Errorf("%s answers %s with %q", address, from, answer), err)
	}
	return nil
}

// answers waits until Redis answers a machine at each address.
func (s *site) answers(from string, addresses ...string) {
	s.t.Helper()
	for _, address := range addresses {
		s.Await(func() error { return s.ping(from, address) })
	}
}

// dropped says why a machine's connection to one of the addresses was not met with silence.
func (s *site) dropped(from string, addresses ...string) error {
	outcomes := make(chan error)
	for _, address := range addresses {
		go func() {
			err := s.ping(from, address)
			if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" && failure.Timeout() {
				outcomes <- nil
				return
			}
			outcomes <- errors.Join(fmt.Errorf("%s gets an answer from %s", from, address), err)
		}()
	}
	var failures error
	for range addresses {
		failures = errors.Join(failures, <-outcomes)
	}
	return failures
}

func (s *site) closed(from string, addresses ...string) {
	s.t.Helper()
	must(s.t, s.dropped(from, addresses...))
}

func (s *site) closes(from string, addresses ...string) {
	s.t.Helper()
	s.Await(func() error { return s.dropped(from, addresses...) })
}

// bystander is a program of the machine's own, such as sshd. It answers as Redis would.
func (s *site) bystander(machine, address string) {
	listener := s.network.Listen(machine, address)
	s.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = bufio.NewReader(conn).ReadString('\n')
			fmt.Fprint(conn, "+PONG\r\n")
			_ = conn.Close()
		}
	}()
}

// at is an instance's port on another address of its machine.
func at(ip string, instance cluster.Instance) string {
	_, port, _ := net.SplitHostPort(instance.Address)
	return net.JoinHostPort(ip, port)
}

func extraPort(instance cluster.Instance, name string) string {
	host, _, _ := net.SplitHostPort(instance.Address)
	return net.JoinHostPort(host, strconv.Itoa(instance.ExtraPorts[name]))
}

// callsOut waits until a container is answered at an address.
func (s *site) callsOut(address string) {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(address)
	s.Await(func() error {
		call := s.Start("exec", "container/0", "--", "sh", "-c",
			`printf 'PING\r\nQUIT\r\n' | nc -w 1 "$0" "$1" | grep PONG`, host, port)
		if call.Wait() != 0 {
			return errors.New(call.String())
		}
		return nil
	})
}
