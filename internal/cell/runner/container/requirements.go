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

// RequirementError is something that containers need and the machine does not have.
type RequirementError struct{ problem, Fix string }

func (e *RequirementError) Error() string { return e.problem }

// Check says why no container could be made just now.
func (r *Runtime) Check(ctx context.Context) error {
	if err := r.ping(ctx, 5*time.Second); err != nil {
		return err
	}
	if problems := r.checkNetwork(); len(problems) > 0 {
		return problems[0]
	}
	return nil
}

// CheckAll lists all that Check could report, for `belay doctor`.
func (r *Runtime) CheckAll(ctx context.Context) []*RequirementError {
	problems := r.checkHost()
	if len(problems) == 0 && r.ping(ctx, 2*time.Second) != nil {
		problems = append(problems, &RequirementError{
			r.unreachableError().Error(),
			"Start containerd, as with `systemctl restart containerd`.",
		})
	}
	return append(problems, r.checkNetwork()...)
}

func (r *Runtime) ping(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ctx, conn, err := r.connect(ctx)
	if err != nil {
		return err
	}
	if serving, _ := conn.IsServing(ctx); !serving {
		return r.unreachableError()
	}
	return nil
}

func (r *Runtime) checkHost() (problems []*RequirementError) {
	if _, err := os.Stat(r.Socket); errors.Is(err, fs.ErrNotExist) {
		problems = append(problems, &RequirementError{
			"there is no containerd at " + r.Socket,
			"Install and start containerd, or name its socket with --containerd.",
		})
	}
	if os.Geteuid() != 0 {
		problems = append(problems, &RequirementError{"it does not run as root", "Run the cell as root."})
	}
	if _, err := exec.LookPath("runc"); err != nil {
		problems = append(problems, &RequirementError{"runc is not in its PATH", "Install runc."})
	}
	return problems
}

func (r *Runtime) checkNetwork() (problems []*RequirementError) {
	if !r.IP.Is4() {
		problems = append(problems, &RequirementError{"its --ip is not IPv4", "Give the cell an IPv4 --ip."})
	}
	own, _ := net.InterfaceAddrs()
	for _, address := range own {
		// The links to containers have the gateway's address, alone.
		if p, err := netip.ParsePrefix(address.String()); err == nil && p.Overlaps(r.Subnet) &&
			p != netip.PrefixFrom(r.gateway(), 32) {
			problems = append(problems, &RequirementError{
				fmt.Sprintf("its --container-subnet overlaps the machine's own network %s", p.Masked()),
				"Choose another --container-subnet.",
			})
			break
		}
	}
	for _, plugin := range []string{"ptp", "host-local", "portmap"} {
		if _, err := invoke.FindInPath(plugin, pluginDirs()); err != nil {
			problems = append(problems, &RequirementError{
				fmt.Sprintf("the CNI plugin %s is not in %s", plugin, strings.Join(pluginDirs(), ", ")),
				"Install the CNI plugins (on Debian, containernetworking-plugins), or set CNI_PATH.",
			})
			break
		}
	}
	if _, err := exec.LookPath("iptables"); err != nil {
		problems = append(problems, &RequirementError{"iptables is not in its PATH", "Install iptables."})
	}
	return problems
}
