package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/containernetworking/cni/pkg/invoke"
)

// LackError is something that containers need and the machine does not have.
type LackError struct{ problem, Mend string }

func (e *LackError) Error() string { return e.problem }

// Check says why no container could be made just now.
func (r *Runtime) Check(ctx context.Context) error {
	if err := r.ping(ctx, 5*time.Second); err != nil {
		return err
	}
	if lacks := r.network.lacks(); len(lacks) > 0 {
		return lacks[0]
	}
	return nil
}

// Lacks lists all that Check could report, for `belay doctor`.
func (r *Runtime) Lacks(ctx context.Context) []*LackError {
	lacks := r.hostLacks()
	if len(lacks) == 0 && r.ping(ctx, 2*time.Second) != nil {
		lacks = append(lacks, &LackError{
			r.silent().Error(),
			"Start containerd, as with `systemctl restart containerd`.",
		})
	}
	return append(lacks, r.network.lacks()...)
}

func (r *Runtime) ping(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ctx, conn, err := r.connect(ctx)
	if err != nil {
		return err
	}
	if serving, _ := conn.IsServing(ctx); !serving {
		return r.silent()
	}
	return nil
}

func (r *Runtime) hostLacks() (lacks []*LackError) {
	if _, err := os.Stat(r.Socket); errors.Is(err, fs.ErrNotExist) {
		lacks = append(lacks, &LackError{
			"there is no containerd at " + r.Socket,
			"Install and start containerd, or name its socket with --containerd.",
		})
	}
	if os.Geteuid() != 0 {
		lacks = append(lacks, &LackError{"it does not run as root", "Run the cell as root."})
	}
	if _, err := exec.LookPath("runc"); err != nil {
		lacks = append(lacks, &LackError{"runc is not in its PATH", "Install runc."})
	}
	return lacks
}

func (n *network) lacks() (lacks []*LackError) {
	if !n.IP.Is4() {
		lacks = append(lacks, &LackError{"its --ip is not IPv4", "Give the cell an IPv4 --ip."})
	}
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		// The links to containers have the gateway's address, alone.
		if p, err := netip.ParsePrefix(address.String()); err == nil && p.Overlaps(n.Subnet) &&
			p != netip.PrefixFrom(n.gateway(), 32) {
			lacks = append(lacks, &LackError{
				fmt.Sprintf("its --container-subnet overlaps the machine's own network %s", p.Masked()),
				"Choose another --container-subnet.",
			})
			break
		}
	}
	for _, plugin := range []string{"ptp", "host-local", "portmap"} {
		if _, err := invoke.FindInPath(plugin, pluginDirs()); err != nil {
			lacks = append(lacks, &LackError{
				fmt.Sprintf("the CNI plugin %s is not in %s", plugin, strings.Join(pluginDirs(), ", ")),
				"Install the CNI plugins (on Debian, containernetworking-plugins), or set CNI_PATH.",
			})
			break
		}
	}
	if _, err := exec.LookPath("iptables"); err != nil {
		lacks = append(lacks, &LackError{"iptables is not in its PATH", "Install iptables."})
	}
	return lacks
}
