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

	"github.com/containernetworking/cni/libcni"
	cnitypes "github.com/containernetworking/cni/pkg/types/100"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// DefaultSubnet has room for 65,000 containers on a machine, and is clear of the ranges that Docker, Podman and
// Kubernetes pick.
const DefaultSubnet = "10.217.0.0/16"

// Each container is linked to its machine alone, which routes for it. With no bridge between containers, what one
// sends to another's published port comes back the way it went.
const innerLink = "eth0"

// attachment is all that it takes to undo a container's network, whatever the cell's flags are by then.
type attachment struct {
	Plugins  json.RawMessage `json:"plugins"`
	Mappings []mapping       `json:"mappings"`
	// Result is what the plugins have made, once they have.
	Result json.RawMessage `json:"result,omitempty"`
}

type mapping struct {
	Port
	Protocol string     `json:"protocol"`
	IP       netip.Addr `json:"hostIP"`
}

func (r *Runtime) attachmentFile(id string) string { return filepath.Join(r.stateDir(id), "network") }

func pluginDirs() []string {
	return filepath.SplitList(cmp.Or(os.Getenv("CNI_PATH"), "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni"))
}

func (c Config) gateway() netip.Addr { return c.Subnet.Addr().Next() }

func (r *Runtime) plan(ports []Port) attachment {
	const plugins = `{"cniVersion": "0.4.0", "name": "belay", "plugins": [
		{"type": "ptp", "mtu": %d,
			"ipam": {"type": "host-local", "subnet": %q, "dataDir": %q, "routes": [{"dst": "0.0.0.0/0"}]}},
		{"type": "portmap", "capabilities": {"portMappings": true}}]}`
	a := attachment{Plugins: fmt.Appendf(nil, plugins, outerMTU(), r.Subnet, filepath.Join(runDir, "addresses"))}
	for _, port := range ports {
		a.Mappings = append(a.Mappings, mapping{port, "tcp", r.IP})
		if seen := r.AddressInside(r.IP); seen != r.IP {
			a.Mappings = append(a.Mappings, mapping{port, "tcp", seen})
		}
	}
	return a
}

// AddressInside is the address by which a container reaches other containers on the cell that has this one. To a
// container, 127.0.0.1 is itself.
func (c Config) AddressInside(cell netip.Addr) netip.Addr {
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

func (a attachment) call(
	id, namespace string,
) (*libcni.CNIConfig, *libcni.NetworkConfigList, *libcni.RuntimeConf, error) {
	list, err := libcni.NetworkConfFromBytes(a.Plugins)
	settings := &libcni.RuntimeConf{
		ContainerID:    id,
		NetNS:          namespace,
		IfName:         innerLink,
		CapabilityArgs: map[string]any{"portMappings": a.Mappings},
	}
	return libcni.NewCNIConfigWithCacheDir(pluginDirs(), filepath.Join(runDir, "cni"), nil), list, settings, err
}

func (r *Runtime) attach(ctx context.Context, c process.Container, ports []Port) (netip.Addr, error) {
	// A refusal is no reason not to start: the operator's own policies may let the container out.
	_ = trustSubnet(ctx, r.Subnet)
	unlock, err := lockMachine(ctx)
	if err != nil {
		return netip.Addr{}, err
	}
	defer unlock()
	a := r.plan(ports)
	_, err = r.restoreRules(ctx)
	cni, list, settings, invalid := a.call(c.ID, fmt.Sprintf("/proc/%d/ns/net", c.Init.PID))
	err = cmp.Or(err, invalid, jsonfile.Write(r.attachmentFile(c.ID), a))
	if err != nil {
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
	a.Result, err = json.Marshal(answer)
	if err == nil {
		err = jsonfile.Write(r.attachmentFile(c.ID), a)
	}
	for _, link := range result.Interfaces {
		if link.Sandbox == "" {
			setting := filepath.Join("/proc/sys/net/ipv4/conf", link.Name, "route_localnet")
			err = cmp.Or(err, os.WriteFile(setting, []byte("1"), 0))
		}
	}
	own, _ := netip.AddrFromSlice(result.IPs[0].Address.IP.To4())
	return own, cmp.Or(err, routeOut(c.Init, result.IPs[0].Gateway, r.sharedLoopback()))
}

// restoreRules puts back missing firewall rules, and reports whether it had to publish any container's ports again. It
// needs the machine's lock.
func (r *Runtime) restoreRules(ctx context.Context) (restored bool, _ error) {
	unpublished, err := r.firewall.ensure(r.Config)
	r.unpublished = r.unpublished || unpublished
	if err != nil || !r.unpublished {
		return false, err
	}
	ids, err := r.Published()
	for _, id := range ids {
		var a attachment
		unread := jsonfile.Read(r.attachmentFile(id), &a)
		if unread == nil && a.Result != nil && len(a.Mappings) > 0 {
			restored = true
			err = cmp.Or(err, a.publish(ctx, id))
		}
	}
	r.unpublished = err != nil
	return restored, err
}

// publish runs the last plugin again, which adds only the rules that are missing. It does not enter the container.
func (a attachment) publish(ctx context.Context, id string) error {
	cni, list, settings, err := a.call(id, "/dev/null")
	if err != nil {
		return err
	}
	portmap, err := libcni.InjectConf(list.Plugins[len(list.Plugins)-1], map[string]any{
		"name":       list.Name,
		"cniVersion": list.CNIVersion,
		"prevResult": a.Result,
	})
	if err == nil {
		_, err = cni.AddNetwork(ctx, portmap, settings)
	}
	return err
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

// routeOut has a container send some of loopback to its gateway.
func routeOut(init process.Identity, gateway net.IP, shared []netip.Prefix) error {
	return init.InNetwork(func() error {
		link, err := netlink.LinkByName(innerLink)
		for _, prefix := range shared {
			if err == nil {
				to := &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
				err = netlink.RouteAdd(&netlink.Route{
					LinkIndex: link.Attrs().Index,
					Dst:       to,
					Gw:        gateway,
					Table:     unix.RT_TABLE_LOCAL,
					Flags:     int(netlink.FLAG_ONLINK),
				})
			}
		}
		return err
	})
}

// Unpublish takes a container off the network, and frees its ports. It needs no containerd, and leaves the link
// itself to go with the container's namespace.
func (r *Runtime) Unpublish(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var a attachment
	err := jsonfile.Read(r.attachmentFile(id), &a)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = r.detach(ctx, id, a)
	}
	if err != nil {
		return fmt.Errorf("cannot take a container off the network: %w", err)
	}
	return nil
}

func (r *Runtime) detach(ctx context.Context, id string, a attachment) error {
	cni, list, settings, err := a.call(id, "")
	if err != nil {
		return err
	}
	unlock, err := lockMachine(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := cni.DelNetworkList(ctx, list, settings); err != nil {
		return err
	}
	return os.RemoveAll(r.attachmentFile(id))
}
