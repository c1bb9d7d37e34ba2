package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Containerd is the one that a cluster's cells find.
type Containerd struct {
	c       *Cluster
	process *exec.Cmd
	log     transcript
}

func (c *Cluster) containerdSocket() string { return filepath.Join(c.Dir, "containerd", "socket") }

// Containerd starts it, or skips the test if the machine cannot. The test's package needs [MainInNamespaces].
func (c *Cluster) Containerd() *Containerd {
	c.t.Helper()
	NeedNamespaces(c.t)
	for _, program := range []string{"containerd", "ctr", "runc", "iptables", "/usr/lib/cni/portmap"} {
		if _, err := exec.LookPath(program); err != nil {
			c.t.Skip("it needs " + program)
		}
	}
	dir := filepath.Dir(c.containerdSocket())
	c.must(os.Mkdir(dir, 0o700))
	// The plugins that are left out would listen on a port, write to /opt, or probe the machine's disks.
	c.must(os.WriteFile(filepath.Join(dir, "config.toml"), fmt.Appendf(nil, `version = 2
root = "%[1]s/root"
state = "%[1]s/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[grpc]
address = %[2]q
[debug]
level = "warn"
`, dir, c.containerdSocket()), 0o600))
	d := &Containerd{c: c}
	c.closers = append(c.closers, d.close)
	d.Start()
	return d
}

// Start starts one that was stopped, and waits until it answers.
func (d *Containerd) Start() {
	d.c.t.Helper()
	d.process = exec.Command("containerd",
		"--config", filepath.Join(filepath.Dir(d.c.containerdSocket()), "config.toml"))
	d.process.Stdout, d.process.Stderr = &d.log, &d.log
	d.c.must(d.process.Start())
	d.c.Await(func() error {
		if _, err := os.Stat(d.c.containerdSocket()); err != nil {
			return fmt.Errorf("%w: %s", err, &d.log)
		}
		_, err := d.ctr("version")
		return err
	})
}

// Stop leaves its containers running.
func (d *Containerd) Stop() {
	_ = d.process.Process.Signal(syscall.SIGTERM)
	_ = d.process.Wait() // It has only to be gone.
	d.process = nil
}

func (d *Containerd) ctr(args ...string) ([]string, error) {
	output, err := exec.Command("ctr", append([]string{"--address", d.c.containerdSocket()}, args...)...).Output()
	return strings.Fields(string(output)), err
}

// List names its "containers" or its "images", in all namespaces.
func (d *Containerd) List(kind string) (names []string) {
	d.c.t.Helper()
	namespaces, err := d.ctr("namespaces", "list", "--quiet")
	d.c.must(err)
	for _, namespace := range namespaces {
		more, err := d.ctr("--namespace", namespace, kind, "list", "--quiet")
		d.c.must(err)
		names = append(names, more...)
	}
	return names
}

// close removes the tasks that the cells have left, with their shims, mounts and cgroups.
func (d *Containerd) close() {
	if d.process == nil {
		d.Start()
	}
	namespaces, _ := d.ctr("namespaces", "list", "--quiet")
	for _, namespace := range namespaces {
		if tasks, _ := d.ctr("--namespace", namespace, "tasks", "list", "--quiet"); len(tasks) > 0 {
			_, err := d.ctr(append([]string{"--namespace", namespace, "tasks", "delete", "--force"}, tasks...)...)
			if err != nil {
				d.c.t.Errorf("cannot remove the tasks %v: %v", tasks, err)
			}
		}
	}
	d.Stop()
	if d.c.t.Failed() {
		d.c.t.Logf("the log of containerd:\n%s", &d.log)
	}
}
