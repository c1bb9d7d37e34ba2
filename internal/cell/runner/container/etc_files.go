package container

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

const hostsName = "hosts"

// WriteHosts sets a container's /etc/hosts.
func WriteHosts(c process.Container, content []byte) error {
	return rewrite(filepath.Join(c.Dir, hostsName), content)
}

// rewrite changes a file in place, since a container has that very file mounted, and never leaves it empty between.
func rewrite(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Truncate(int64(len(content))), file.Chmod(0o644), file.Close())
}

const (
	machineResolvConf = "/etc/resolv.conf"
	// systemdResolvConf has the name servers that systemd-resolved itself asks.
	systemdResolvConf = "/run/systemd/resolve/resolv.conf"
)

var systemdStub = netip.AddrFrom4([4]byte{127, 0, 0, 53})

// resolvConf is a file of that name.
type resolvConf struct {
	// servers has at least one.
	servers []netip.Addr
	// rest has its other lines.
	rest []byte
}

func parseResolvConf(text string) (c resolvConf) {
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case len(words) < 2 || words[0][0] == '#' || words[0][0] == ';':
		case words[0] != "nameserver":
			c.rest = fmt.Appendln(c.rest, strings.Join(words, " "))
		default:
			if server, err := netip.ParseAddr(words[1]); err == nil {
				c.servers = append(c.servers, server)
			}
		}
	}
	if len(c.servers) == 0 {
		c.servers = []netip.Addr{localhost} // So the C library has it.
	}
	return c
}

func onMachine(server netip.Addr) bool { return server.IsLoopback() || server.IsUnspecified() }

// reachable lists the servers that a container can ask by itself.
func (c resolvConf) reachable() []netip.Addr {
	return slices.DeleteFunc(slices.Clone(c.servers), func(server netip.Addr) bool {
		return !server.Is4() || onMachine(server)
	})
}

// resolverSettings is the resolv.conf for a container, and whether that names the DNS relay.
func (r *Runtime) resolverSettings(ports []Port) (content []byte, relayed bool) {
	own, _ := os.ReadFile(machineResolvConf)
	systemd, _ := os.ReadFile(systemdResolvConf)
	servesDNS := slices.ContainsFunc(ports, func(port Port) bool { return port.Inner == dnsPort })
	return containerResolvConf(parseResolvConf(string(own)), parseResolvConf(string(systemd)), r.gateway(), !servesDNS)
}

// containerResolvConf has a container ask the name servers that its machine asks. The relay stands for those that it
// cannot reach, if the machine asks one of its own first or has no others.
func containerResolvConf(own, systemd resolvConf, gateway netip.Addr, mayRelay bool) (content []byte, relayed bool) {
	if slices.Equal(own.servers, []netip.Addr{systemdStub}) && !onMachine(systemd.servers[0]) &&
		len(systemd.reachable()) > 0 {
		own = systemd
	}
	servers := own.reachable()
	relayed = mayRelay && (len(servers) == 0 || onMachine(own.servers[0]))
	if len(servers) == 0 { // While the agent is away, a resolver that listens on all addresses still answers there.
		servers = append(servers, gateway)
	}
	if relayed {
		servers = slices.Insert(servers, 0, localhost)
	}
	for _, server := range servers {
		content = fmt.Appendln(content, "nameserver", server)
	}
	return append(content, own.rest...), relayed
}
