// Package cluster runs the real belay binary for end-to-end tests: its daemons, its commands, faults on the
// wire between them, and load.
//
// Each cluster has a folder and loopback addresses of its own, so tests run in parallel. When its test ends
// it kills all that it started, and fails the test if a belay process raced, died unasked or logged a bug.
// A test that failed gets the daemons' logs and the events.
//
// It sees belay only as a user does, and imports nothing of it. A method that fails ends the test, so call it
// from the test's goroutine. A package that uses clusters needs [Main].
package cluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/test/app/journal"
)

// Patience is how long anything is waited for. Only a test that fails uses it up.
const Patience = 90 * time.Second

// bugs are what belay logs when it has caught itself out.
var bugs = []string{"audit found work", "a call failed", "panic:", "panic serving", "fatal error:"}

// Cluster is the processes of one test.
type Cluster struct {
	t testing.TB
	// Dir is removed when the test ends.
	Dir string
	// Machines says where the daemons of these names run. Any other runs beside the test, on loopback.
	Machines map[string]Machine
	// OnFailure, if set, gets the logs of a test that failed, which are then not printed.
	OnFailure func(logs map[string]string)
	// Patience is how long Await and a command's Wait last.
	Patience time.Duration

	subnet string
	hosts  int
	loads  int

	// commandBinary, if set, takes the place of today's for all but the daemons.
	commandBinary string

	server    *Daemon
	cellToken string
	daemons   []*Daemon
	commands  []*Command
	// closers run once the processes have gone, which so never see their links break.
	closers []func()
}

// New returns a cluster in which nothing runs yet. Under -short it skips the test.
func New(t testing.TB) *Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("an end-to-end test")
	}
	if os.Getenv(runVariable) == "" {
		t.Fatal("this package's TestMain must call cluster.Main")
	}
	c := &Cluster{t: t, Patience: Patience}
	var err error
	//nolint:usetesting // The supervisor has to be able to remove it.
	c.Dir, err = os.MkdirTemp(os.Getenv(runVariable), "")
	c.must(err)
	c.must(os.Chmod(c.Dir, 0o755))
	c.must(journal.Create(c.Dir))
	c.claimSubnet()
	t.Cleanup(c.close)
	return c
}

// claimSubnet holds a listener for as long as the test runs, which keeps other clusters out of its /24,
// those of other test processes too.
func (c *Cluster) claimSubnet() {
	var err error
	for range 100 {
		var claim net.Listener
		c.subnet = fmt.Sprintf("127.%d.%d", 16+rand.N(224), rand.N(256))
		claim, err = net.Listen("tcp", c.subnet+".254:17399")
		if err == nil {
			c.t.Cleanup(func() { _ = claim.Close() })
			return
		}
	}
	c.t.Fatalf("no loopback subnet is free: %v", err)
}

// NewIP returns a loopback address that nothing else uses.
func (c *Cluster) NewIP() string {
	c.hosts++
	return fmt.Sprintf("%s.%d", c.subnet, c.hosts)
}

// Await tries a check until it passes. If it never does, its last error ends the test.
func (c *Cluster) Await(check func() error) {
	c.t.Helper()
	deadline := time.Now().Add(c.Patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, c.Patience/300) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("after %s: %v", c.Patience, err)
		}
		time.Sleep(pause)
	}
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *Cluster) close() {
	for _, d := range c.daemons {
		if !d.signalled && !d.Running() {
			c.t.Errorf("%s exited unasked, with code %d", d.Name, d.code)
		}
	}
	c.checkLogs()
	if c.t.Failed() {
		c.dump()
	}

	// containerd's shims are left for it to end, since they have mounts and cgroups to remove.
	if err := killAll(func(p process) bool { return c.owns(p) && !p.hasInEnvironment("TTRPC_ADDRESS=") }); err != nil {
		c.t.Error(err)
	}
	for _, command := range c.commands {
		_ = command.process.Kill() // One that was still being executed had no environment yet.
		<-command.done
	}
	for _, closer := range c.closers {
		closer()
	}
	for path, report := range c.files("race.*") {
		c.t.Errorf("a belay process has a data race (%s):\n%s", path, report)
	}
	if err := os.RemoveAll(c.Dir); err != nil {
		c.t.Error(err)
	}
}

// files reads those in the cluster's folder that match a pattern.
func (c *Cluster) files(pattern string) map[string]string {
	contents := map[string]string{}
	paths, _ := filepath.Glob(filepath.Join(c.Dir, pattern))
	for _, path := range paths {
		if content, _ := os.ReadFile(path); len(content) > 0 {
			contents[strings.TrimPrefix(path, c.Dir+"/")] = string(content)
		}
	}
	return contents
}

func (c *Cluster) logs() map[string]string {
	logs := c.files("*/cell/keeper/keeper.log")
	for _, d := range c.daemons {
		for _, run := range d.runs {
			logs[d.Name] += run.Stderr()
		}
	}
	return logs
}

func (c *Cluster) checkLogs() {
	for name, log := range c.logs() {
		for line := range strings.Lines(log) {
			for _, bug := range bugs {
				if strings.Contains(line, bug) {
					c.t.Errorf("%s logged a bug: %s", name, line)
				}
			}
		}
	}
}

func (c *Cluster) dump() {
	if c.OnFailure != nil {
		c.OnFailure(c.logs())
		return
	}
	for name, log := range c.logs() {
		if log != "" {
			c.t.Logf("the log of %s:\n%s", name, log)
		}
	}
	if c.server == nil || !c.server.Running() {
		return
	}
	for _, name := range []string{"events", "ps"} {
		command := c.Start(name)
		select {
		case <-command.done:
		case <-time.After(Patience):
		}
		c.t.Log(command)
	}
}
