package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Daemon is a machine of the cluster: a data folder, an address, and the process that runs there now.
type Daemon struct {
	*Command
	Name, Dir, IP string
	// API, HTTP, HTTPS and Config are empty if it has no such part.
	API, HTTP, HTTPS, Config string
	// Link carries all that a cell or a router says to the server, unless it has a [Machine].
	Link *Proxy

	args, env []string
	runs      []*Command
	signalled bool
}

// Server starts `belay server`, and has the cluster's commands call it. Here and below, flags come last and
// so override the cluster's own.
func (c *Cluster) Server(flags ...string) *Daemon {
	c.t.Helper()
	d := c.newDaemon("server", "server")
	c.server = d.launch([]string{"--api", d.IP + ":0"}, flags)
	return d
}

// AnotherServer starts a further `belay server`, which needs a --db. Commands still go to the first.
func (c *Cluster) AnotherServer(name string, flags ...string) *Daemon {
	c.t.Helper()
	d := c.newDaemon("server", name)
	return d.launch([]string{"--api", d.IP + ":0"}, flags)
}

// Signal sends a signal that the daemon lives through.
func (d *Daemon) Signal(signal syscall.Signal) {
	d.c.t.Helper()
	d.c.must(d.process.Signal(signal))
}

// Client starts a command with this server's client.yaml.
func (d *Daemon) Client(args ...string) *Command {
	d.c.t.Helper()
	return d.c.start(d.Config, args)
}

// Up starts `belay up` as the machine "up", and has the cluster's commands call it.
func (c *Cluster) Up(flags ...string) *Daemon {
	c.t.Helper()
	d := c.newDaemon("up", "up")
	c.server = d.launch([]string{"--api", d.IP + ":0", "--http", d.IP + ":0", "--ip", d.IP}, flags)
	return d
}

// Cell starts `belay cell`.
func (c *Cluster) Cell(name string, flags ...string) *Daemon {
	c.t.Helper()
	d := c.newDaemon("cell", name)
	return d.launch(d.join(), []string{"--ip", d.IP}, flags)
}

// Router starts `belay router`.
func (c *Cluster) Router(name string, flags ...string) *Daemon {
	c.t.Helper()
	d := c.newDaemon("router", name)
	return d.launch(d.join(), []string{"--http", d.IP + ":0"}, flags)
}

// KeyFile is the one that all of the cluster's servers share. The first of them makes it.
func (c *Cluster) KeyFile() string { return filepath.Join(c.Dir, "cluster.key") }

func (c *Cluster) newDaemon(kind, name string) *Daemon {
	d := &Daemon{Command: &Command{c: c}, Name: name, Dir: filepath.Join(c.Dir, name), IP: c.NewIP()}
	if machine, ok := c.Machines[name]; ok {
		d.IP = machine.IP
	}
	d.args = []string{kind, "--data-dir", d.Dir, "--name", name}
	if kind == "server" || kind == "up" {
		d.args = append(d.args, "--key-file", c.KeyFile())
	}
	return d
}

func (d *Daemon) join() []string {
	c := d.c
	c.t.Helper()
	if c.cellToken == "" {
		c.cellToken = strings.TrimSpace(c.Run("token", "create", "--role", "cell").Stdout())
	}
	if _, ok := c.Machines[d.Name]; ok {
		return []string{"--join", c.server.API, "--token", c.cellToken}
	}
	d.Link = c.Proxy(c.server.API)
	return []string{"--join", d.Link.Address, "--token", c.cellToken}
}

func (d *Daemon) launch(flags ...[]string) *Daemon {
	d.c.t.Helper()
	d.take(slices.Concat(flags...))
	d.c.daemons = append(d.c.daemons, d)
	d.Start()

	for line := range strings.Lines(d.Stdout()) {
		switch fact, value, _ := strings.Cut(strings.TrimSpace(line), " "); fact {
		case "API":
			d.API = strings.TrimPrefix(strings.TrimSpace(value), "https://")
			d.args = append(d.args, "--api", d.API)
		case "router":
			scheme, address, _ := strings.Cut(strings.TrimSpace(value), "://")
			d.args = append(d.args, "--"+scheme, address)
			if scheme == "https" {
				d.HTTPS = address
			} else {
				d.HTTP = address
			}
		case "config":
			d.Config = strings.TrimSpace(value)
		}
	}
	return d
}

const envMark = "\x00env "

// Env goes among a daemon's flags, and sets a variable of its environment.
func Env(name, value string) string { return envMark + name + "=" + value }

// HTTPS goes among a daemon's flags, and has its router take HTTPS on a free port of its own address.
const HTTPS = "\x00https"

func (d *Daemon) take(flags []string) {
	for _, flag := range flags {
		if setting, ok := strings.CutPrefix(flag, envMark); ok {
			d.env = append(d.env, setting)
		} else if flag == HTTPS {
			d.args = append(d.args, "--https", d.IP+":0")
		} else {
			d.args = append(d.args, flag)
		}
	}
}

// Args is the command line with which it starts again.
func (d *Daemon) Args() []string { return slices.Clone(d.args) }

// Start runs a daemon that has been stopped again, on the same ports, and waits until it is up.
func (d *Daemon) Start() {
	d.c.t.Helper()
	d.Launch()
	d.Says("belay is up")
}

// Launch is Start without the wait, which for a cell lasts until it has a server.
func (d *Daemon) Launch() {
	d.c.t.Helper()
	prefix := d.c.Machines[d.Name].prefix()
	if len(d.env) > 0 {
		prefix = slices.Concat(prefix, []string{"env"}, d.env)
	}
	d.Command, d.signalled = d.c.start("", d.args, prefix...), false
	d.runs = append(d.runs, d.Command)
}

// StartWith is Start with more flags, which it keeps.
func (d *Daemon) StartWith(flags ...string) {
	d.c.t.Helper()
	d.take(flags)
	d.Start()
}

// Stop signals the daemon alone, and waits for its exit, which must be a success unless it was killed.
func (d *Daemon) Stop(signal syscall.Signal) {
	d.c.t.Helper()
	d.signalled = true
	d.c.must(d.process.Signal(signal))
	if signal == syscall.SIGKILL {
		d.Wait()
	} else {
		d.Exits(0)
	}
}

// StartThrough is Start for a command that reaches the server through a proxy.
func (c *Cluster) StartThrough(proxy *Proxy, args ...string) *Command {
	c.t.Helper()
	config, err := os.ReadFile(c.server.Config)
	c.must(err)
	return c.start(c.writeFile("client-*.yaml", strings.ReplaceAll(string(config), c.server.API, proxy.Address)), args)
}

// StartAs begins `belay ARGS` as another user, with no client.yaml.
func (c *Cluster) StartAs(uid int, args ...string) *Command {
	c.t.Helper()
	return c.start("", args, "setpriv", fmt.Sprint("--reuid=", uid), fmt.Sprint("--regid=", uid), "--clear-groups")
}

// Kill sends SIGKILL to processes that descend from this cluster, and waits until they have gone.
func (c *Cluster) Kill(pids ...int) {
	c.t.Helper()
	ours := descendants(c.owns)
	for _, pid := range pids {
		if !slices.ContainsFunc(ours, func(p process) bool { return p.pid == pid }) {
			c.t.Fatalf("PID %d is not a process of this cluster", pid)
		}
		c.must(syscall.Kill(pid, syscall.SIGKILL))
	}
	c.AwaitExit(pids...)
}

// AwaitExit waits until processes have gone.
func (c *Cluster) AwaitExit(pids ...int) {
	c.t.Helper()
	c.Await(func() error {
		if i := slices.IndexFunc(pids, Alive); i >= 0 {
			return fmt.Errorf("PID %d still runs", pids[i])
		}
		return nil
	})
}

// owns tells the cluster's processes from those of others: belay's have its folder in GORACE, and instances
// in BELAY_FILES.
func (c *Cluster) owns(p process) bool { return p.hasInEnvironment(c.Dir + "/") }

func (c *Cluster) writeFile(pattern, content string) string {
	c.t.Helper()
	file, err := os.CreateTemp(c.Dir, pattern)
	c.must(err)
	defer file.Close()
	_, err = file.WriteString(content)
	c.must(err)
	return file.Name()
}
