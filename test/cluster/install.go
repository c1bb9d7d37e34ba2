package cluster

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// stamp is the version of the binary that releases are copied from. Each writes its own over it.
const stamp = "v9.9.9-e2e.000"

var stamped = sync.OnceValues(func() ([]byte, error) {
	path := filepath.Join(os.Getenv(runVariable), "belay-stamped")
	var env []string
	if !raceDetector {
		env = []string{"CGO_ENABLED=0"}
	}
	_, err := goTool(Root(), env, "build", "-race="+strconv.FormatBool(raceDetector), "-o", path,
		"-ldflags=-w -X github.com/belay-run/belay/internal/platform/buildinfo.version="+stamp, "./cmd/belay")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
})

// Installed is the path from which daemons are started, once something is installed there.
func (c *Cluster) Installed() string { return filepath.Join(c.Dir, "bin", "belay") }

// binary is the one for a command line. Only daemons use what is installed, which may be broken.
func (c *Cluster) binary(args []string) string {
	_, err := os.Stat(c.Installed())
	if err == nil && len(args) > 0 && slices.Contains([]string{"up", "server", "cell", "router"}, args[0]) {
		return c.Installed()
	}
	return cmp.Or(c.commandBinary, filepath.Join(os.Getenv(runVariable), "belay"))
}

// Release installs a belay with a version of its own, and returns that.
func (c *Cluster) Release(number int) string {
	c.t.Helper()
	binary, err := stamped()
	c.must(err)
	version := fmt.Sprintf("%s%03d", strings.TrimSuffix(stamp, "000"), number)
	c.Install(bytes.ReplaceAll(binary, []byte(stamp), []byte(version)))
	return version
}

// Install puts a program in place, as a package manager would.
func (c *Cluster) Install(program []byte) {
	c.t.Helper()
	c.must(os.MkdirAll(filepath.Dir(c.Installed()), 0o755))
	// A child forked meanwhile would have the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	err := os.WriteFile(c.Installed()+".new", program, 0o755)
	syscall.ForkLock.RUnlock()
	c.must(err)
	c.must(os.Rename(c.Installed()+".new", c.Installed()))
}

var outcomes = regexp.MustCompile(`(?m)^.*msg=(upgraded |"the upgrade failed).*\n`)

// Hangup sends SIGHUP, and returns the line that the daemon logs as the outcome.
func (d *Daemon) Hangup() string {
	d.c.t.Helper()
	before := len(outcomes.FindAllString(d.Stderr(), -1))
	d.Signal(syscall.SIGHUP)
	var lines []string
	d.c.Await(func() error {
		lines = outcomes.FindAllString(d.Stderr(), -1)
		if len(lines) == before {
			return fmt.Errorf("%s has logged no outcome of its upgrade", d.Name)
		}
		return nil
	})
	return lines[before]
}

// Upgrade is Hangup for an upgrade that must succeed. It returns the PID of the process that now serves.
func (d *Daemon) Upgrade(version string) int {
	d.c.t.Helper()
	outcome := d.Hangup()
	_, text, _ := strings.Cut(outcome, "msg=upgraded version="+version+" pid=")
	pid, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		d.c.t.Fatalf("%s did not move to %s: %s", d.Name, version, outcome)
	}
	return pid
}

// ExpectExit says that the daemon may end without having been signalled itself.
func (d *Daemon) ExpectExit() { d.signalled = true }
