package container

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	cnitypes "github.com/containernetworking/cni/pkg/types/100"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/runner/process"
)

// DefaultSubnet has room for 65,000 containers on a machine, and is clear of the ranges that Docker, Podman and Kubernetes pick.
const DefaultSubnet = "10.217.0.0/16"

const innerLink = "eth0"

// network links each container to its machine alone, which routes for it. With no bridge between containers,
// what one sends to another's published port comes back the way it went.
type network struct {
	Config
	firewall firewall
}

// attachment is all that it takes to undo a container's network, whatever the cell's flags are by then.
type attachment struct {
	Plugins  json.RawMessage `json:"plugins"`
	Mappings []mapping       `json:"mappings"`
}

type mapping struct {
	Port
	Protocol string     `json:"protocol"`
	IP       netip.Addr `json:"hostIP"`
}

func attachmentFile(notes string) string { return filepath.Join(notes, "network") }

func pluginDirs() []string {
	return filepath.SplitList(cmp.Or(os.Getenv("CNI_PATH"), "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni"))
}

func (n *network) check() error {
	if !n.IP.Is4() {
		return errors.New("its --ip is not IPv4")
	}
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		// The links to containers have the gateway's address, alone.
		if p, err := netip.ParsePrefix(address.String()); err == nil && p.Overlaps(n.Subnet) && p != netip.PrefixFrom(n.gateway(), 32) {
			return fmt.Errorf("its --container-subnet overlaps the machine's own network %s", p.Masked())
		}
	}
	for _, plugin := range []string{"ptp", "host-local", "portmap"} {
		if _, err := invoke.FindInPath(plugin, pluginDirs()); err != nil {
			return fmt.Errorf("the CNI plugin %s is not in %s", plugin, strings.Join(pluginDirs(), ", "))
		}
	}
	return n.firewall.check()
}

func (c Config) gateway() netip.Addr { return c.Subnet.Addr().Next() }

func (n *network) plan(ports []Port) attachment {
	a := attachment{Plugins: fmt.Appendf(nil, `{"cniVersion": "0.4.0", "name": "belay", "plugins": [
		{"type": "ptp", "mtu": %d, "ipam": {"type": "host-local", "subnet": %q, "dataDir": %q, "routes": [{"dst": "0.0.0.0/0"}]}},
		{"type": "portmap", "capabilities": {"portMappings": true}}]}`, outerMTU(), n.Subnet, filepath.Join(runDir, "addresses"))}
	for _, port := range ports {
		a.Mappings = append(a.Mappings, mapping{port, "tcp", n.IP})
		if seen := n.SeenAs(n.IP); seen != n.IP {
			a.Mappings = append(a.Mappings, mapping{port, "tcp", seen})
		}
	}
	return a
}

// SeenAs is the address by which a container reaches other containers on the cell that has this one. To a
// container, 127.0.0.1 is itself.
func (c Config) SeenAs(cell netip.Addr) netip.Addr {
	if cell == localhost && c.IP == localhost {
		return c.ProxyIP
	}
	return cell
}

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// outerMTU is that of the machine's default route, so that a container sends nothing too large for it.
func outerMTU() int {
	routes, _ := netlink.RouteList(nil, unix.AF_INET)
	for _, route := range routes {
		if route.Dst == nil || route.Dst.IP.IsUnspecified() {
			if link, err := net.InterfaceByIndex(route.LinkIndex); err == nil {
				return link.MTU
			}
		}
	}
	return 1500
}

func (a attachment) call(id, namespace string) (*libcni.CNIConfig, *libcni.NetworkConfigList, *libcni.RuntimeConf, error) {
	list, err := libcni.NetworkConfFromBytes(a.Plugins)
	settings := &libcni.RuntimeConf{ContainerID: id, NetNS: namespace, IfName: innerLink, CapabilityArgs: map[string]any{"portMappings": a.Mappings}}
	return libcni.NewCNIConfigWithCacheDir(pluginDirs(), filepath.Join(runDir, "cni"), nil), list, settings, err
}

func (n *network) attach(ctx context.Context, box process.Box, ports []Port) (netip.Addr, error) {
	unlock, err := lockMachine(ctx)
	if err != nil {
		return netip.Addr{}, err
	}
	defer unlock()
	a, namespace := n.plan(ports), fmt.Sprintf("/proc/%d/ns/net", box.Init.PID)
	data, err := json.Marshal(a)
	if err == nil {
		err = errors.Join(os.WriteFile(attachmentFile(box.Notes), data, 0o600), n.firewall.ensure(n.Config))
	}
	cni, list, settings, invalid := a.call(box.ID, namespace)
	if err = cmp.Or(err, invalid); err != nil {
		return netip.Addr{}, err
	}
	answer, err := cni.AddNetworkList(ctx, list, settings)
	if err != nil {
		return netip.Addr{}, err
	}
	result, err := cnitypes.NewResultFromResult(answer)
	if err != nil || len(result.IPs) == 0 {
		return netip.Addr{}, cmp.Or(err, errors.New("the plugins gave it no address"))
	}
	for _, link := range result.Interfaces {
		if link.Sandbox == "" {
			err = cmp.Or(err, os.WriteFile(filepath.Join("/proc/sys/net/ipv4/conf", link.Name, "route_localnet"), []byte("1"), 0))
		}
	}
	own, _ := netip.AddrFromSlice(result.IPs[0].Address.IP.To4())
	return own, cmp.Or(err, routeOut(namespace, result.IPs[0].Gateway, n.sharedLoopback()))
}

// sharedLoopback is the part of the machine's loopback that a container reaches under the same addresses:
// the cell's proxy, and where cells share a machine, the others.
func (c Config) sharedLoopback() []netip.Prefix {
	if c.IP.IsLoopback() {
		// Each half is narrower than the container's own route, and wider than that to its 127.0.0.1.
		return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/9"), netip.MustParsePrefix("127.128.0.0/9")}
	}
	return []netip.Prefix{netip.PrefixFrom(c.ProxyIP, 32)}
}

// routeOut has a network namespace send some of loopback to its gateway.
func routeOut(namespace string, gateway net.IP, shared []netip.Prefix) error {
	return process.Apart(func() error {
		file, err := os.Open(namespace)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		link, err := netlink.LinkByName(innerLink)
		for _, prefix := range shared {
			if err == nil {
				to := &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
				err = netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: to, Gw: gateway, Table: unix.RT_TABLE_LOCAL, Flags: int(netlink.FLAG_ONLINK)})
			}
		}
		return err
	})
}

// detach leaves the link itself to go with the container's namespace.
func (n *network) detach(ctx context.Context, id, notes string) error {
	data, err := os.ReadFile(attachmentFile(notes))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var a attachment
	// One that was cut short was never acted on.
	if err == nil && json.Unmarshal(data, &a) == nil {
		err = a.undo(ctx, id)
	}
	if err != nil {
		return fmt.Errorf("cannot take a container off the network: %w", err)
	}
	return os.Remove(attachmentFile(notes))
}

func (a attachment) undo(ctx context.Context, id string) error {
	cni, list, settings, err := a.call(id, "")
	if err != nil {
		return err
	}
	unlock, err := lockMachine(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return cni.DelNetworkList(ctx, list, settings)
}
