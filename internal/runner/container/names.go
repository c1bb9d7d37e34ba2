package container

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/runner/process"
)

const hostsName = "hosts"

// WriteHosts sets a container's /etc/hosts.
func WriteHosts(box process.Box, content []byte) error {
	return rewrite(filepath.Join(box.Notes, hostsName), content)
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

// resolverSettings is the resolv.conf for a container.
func (n *network) resolverSettings() []byte {
	own, _ := os.ReadFile("/etc/resolv.conf")
	upstream, _ := os.ReadFile("/run/systemd/resolve/resolv.conf")
	return reachableResolvers(n.gateway(), string(own), string(upstream))
}

// reachableResolvers takes the first of some resolv.conf files that names a server which a container can reach, and
// leaves out the other servers. With none, the machine itself is asked, at the gateway's address.
func reachableResolvers(gateway netip.Addr, files ...string) []byte {
	var fallback []byte
	for i, file := range files {
		var servers, rest []byte
		for line := range strings.Lines(file) {
			switch words := strings.Fields(line); {
			case len(words) < 2 || words[0][0] == '#' || words[0][0] == ';':
			case words[0] != "nameserver":
				rest = fmt.Appendln(rest, strings.Join(words, " "))
			default:
				if server, err := netip.ParseAddr(words[1]); err == nil && server.Is4() && !server.IsLoopback() {
					servers = fmt.Appendln(servers, "nameserver", server)
				}
			}
		}
		if servers != nil {
			return append(servers, rest...)
		}
		if i == 0 {
			fallback = rest
		}
	}
	return append(fmt.Appendln(nil, "nameserver", gateway), fallback...)
}
