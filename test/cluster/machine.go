package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Machine is a network namespace and a boot of a daemon's own.
type Machine struct {
	IP string
	// Network is a path to the namespace, and BootID a file that stands in for the kernel's.
	Network, BootID string
	// Hide, for a machine with neither, is a mount that it lacks.
	Hide string
	// ResolvConf, for a machine with nothing else of its own, is a file that stands in for /etc/resolv.conf.
	ResolvConf string
}

// prefix is the command that runs another on the machine. Each part execs the next, so the PID stays.
func (m Machine) prefix() []string {
	if m.Hide != "" {
		return []string{
			"unshare", "--mount", "--propagation=private", "sh", "-c", `umount --no-mtab --lazy "$0" && exec "$@"`,
			m.Hide,
		}
	}
	if m.ResolvConf != "" {
		return []string{
			"unshare", "--mount", "--propagation=private",
			"sh", "-c", `mount --no-mtab --bind "$0" /etc/resolv.conf && exec "$@"`, m.ResolvConf,
		}
	}
	if m.Network == "" {
		return nil
	}
	return []string{
		"nsenter", "--net=" + m.Network, "unshare", "--mount", "--propagation=private",
		"sh", "-c", `mount --no-mtab --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"`, m.BootID,
	}
}

// onMachine matches the processes on the daemon's [Machine].
func (d *Daemon) onMachine() func(process) bool {
	d.c.t.Helper()
	network, err := os.Stat(d.c.Machines[d.Name].Network)
	d.c.must(err)
	return func(p process) bool {
		its, err := os.Stat(fmt.Sprintf("/proc/%d/ns/net", p.pid))
		return err == nil && os.SameFile(its, network)
	}
}

// Processes lists the PIDs of all that runs on the daemon's [Machine].
func (d *Daemon) Processes() []int {
	d.c.t.Helper()
	var pids []int
	for _, p := range descendants(d.onMachine()) {
		pids = append(pids, p.pid)
	}
	return pids
}

// PowerOff kills all that runs on the daemon's [Machine], parents first, so that none records another's end.
func (d *Daemon) PowerOff() {
	d.c.t.Helper()
	d.signalled = true
	d.c.must(killAll(d.onMachine()))
	d.Wait()
}

// Keeper is the PID of the daemon's keeper.
func (d *Daemon) Keeper() int {
	d.c.t.Helper()
	keepers := descendants(func(p process) bool {
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.pid))
		return strings.HasSuffix(string(args), "\x00keeper\x00"+filepath.Join(d.Dir, "cell")+"\x00")
	})
	if len(keepers) == 0 {
		d.c.t.Fatalf("%s has no keeper", d.Name)
	}
	return keepers[0].pid
}
