package daemon

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cli"
	"github.com/belay-run/belay/internal/core/model"
)

// appAccount is the one that the .deb creates for apps.
const appAccount = "belay-app"

// checkDefaultUser refuses a --default-user whom this process cannot become.
func (o *cellOptions) checkDefaultUser() error {
	if o.defaultUser == "" {
		return nil
	}
	switch _, _, err := process.LookupUser(o.defaultUser); {
	case err == nil:
		return nil
	case os.Geteuid() != 0:
		return cli.Usagef("--default-user: only root can run apps as %s; run belay as root, or leave the flag out",
			model.Quote(o.defaultUser))
	default:
		return cli.Usagef("--default-user: this machine has no such user or group as %s; create it, or name another",
			model.Quote(o.defaultUser))
	}
}

// chooseDefaultUser names who runs an app that has no `user`, or is empty for the daemon's own. It needs the cell's
// IP and the servers' addresses, which the flags need not give.
func (d *daemon) chooseDefaultUser() string {
	if os.Geteuid() != 0 {
		return ""
	}
	if d.defaultUser != "" {
		return d.defaultUser
	}
	if d.isLocalOnly() {
		return "" // This is somebody's own machine, whose apps are in that user's folders.
	}
	for _, name := range []string{appAccount, "nobody"} {
		if _, err := user.Lookup(name); err == nil {
			return name
		}
	}
	return "65534" // That is nobody's number.
}

// isLocalOnly reports whether the daemon was started by hand, with only loopback addresses.
func (d *daemon) isLocalOnly() bool {
	supervisorPID := os.Getpid()
	if d.takesOver {
		supervisorPID = os.Getppid()
	}
	addresses := append(slices.Clip(d.machineClient.Addresses), netip.AddrPortFrom(d.cellConfig.IP, 0).String())
	for _, flag := range d.listenFlags() {
		addresses = append(addresses, flag.value)
	}
	return allLoopback(addresses) && !isService(supervisorPID)
}

// allLoopback skips the addresses that are empty.
func allLoopback(addresses []string) bool {
	return !slices.ContainsFunc(addresses, func(address string) bool {
		host, _, _ := net.SplitHostPort(address)
		return address != "" && host != "localhost" && !net.ParseIP(host).IsLoopback()
	})
}

// isService reports whether systemd has started a process. It reads the environment that the process began with, so
// that each daemon of a supervisor comes to the same answer.
func isService(pid int) bool {
	identity, err := process.Identify(pid)
	if err != nil {
		return true
	}
	environment := identity.Environment()
	has := func(name string) bool {
		return slices.ContainsFunc(environment, func(variable string) bool {
			return strings.HasPrefix(variable, name+"=")
		})
	}
	// A desktop's terminal is a service itself, and its shells inherit its INVOCATION_ID.
	input, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", pid))
	return has(notifyVariable) || has("INVOCATION_ID") && !strings.HasPrefix(input, "/dev/pts/")
}
