package cluster

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The supervisor tells the tests where the binaries are, and where belay's source is.
	runVariable  = "E2E_RUN_DIR"
	rootVariable = "E2E_ROOT"

	// The tests mostly wait, so more of them run at once than there are cores.
	testsPerCore = 3
	mostTests    = 24
)

// Main is the TestMain of a package that uses clusters. It builds belay and the test programs, and runs the tests
// in a child process, so that what they started is ended even if they panic, time out or are interrupted.
func Main(m *testing.M) int { return mainIn(m, 0) }

// MainInNamespaces is Main with the tests in a network and a /run of their own, so that their links, firewall rules
// and mounts are nobody else's. Without root it is Main.
func MainInNamespaces(m *testing.M) int {
	if os.Geteuid() != 0 {
		return Main(m)
	}
	return mainIn(m, syscall.CLONE_NEWNET|syscall.CLONE_NEWNS)
}

// setUpNamespaces gives new namespaces what a machine has.
func setUpNamespaces() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback),
		unix.Mount("run", "/run", "tmpfs", 0, "mode=755"))
}

// Program is the path of one of those that Main has built.
func Program(name string) string { return filepath.Join(os.Getenv(runVariable), name) }

func mainIn(m *testing.M, namespaces uintptr) int {
	flag.Parse()
	if testing.Short() {
		return m.Run()
	}
	// Keepers and instances detach on purpose. This keeps them among our descendants.
	err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	switch {
	case err != nil:
	case os.Getenv(runVariable) == "":
		err = supervise(namespaces)
	case namespaces == 0:
		return m.Run()
	default:
		err = setUpNamespaces()
		if err == nil {
			go func() {
				for range time.Tick(100 * time.Millisecond) {
					reapContained()
				}
			}()
			return m.Run()
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// Root is the folder of belay's own module.
func Root() string { return os.Getenv(rootVariable) }

func supervise(namespaces uintptr) (err error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	dir, err := os.MkdirTemp("", "belay-e2e-")
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, killAll(func(process) bool { return true }), os.RemoveAll(dir))
		reapZombies()
	}()
	if err := os.Chmod(dir, 0o755); err != nil { // Some instances run as another user.
		return err
	}
	root, err := build(dir)
	if err != nil {
		return err
	}

	// Without its log of the files that the tests read, go test caches nothing. It must not, because it cannot
	// know that the result depends on belay's source. A -parallel from the user comes later, and so wins.
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool {
		return strings.HasPrefix(arg, "-test.testlogfile=")
	})
	parallel := "-test.parallel=" + strconv.Itoa(min(testsPerCore*runtime.GOMAXPROCS(0), mostTests))
	tests := exec.Command("/proc/self/exe", append([]string{parallel}, args...)...)
	tests.Env = append(os.Environ(), runVariable+"="+dir, rootVariable+"="+root)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	if err := tests.Start(); err != nil {
		return err
	}
	done := make(chan error)
	go func() { done <- tests.Wait() }()
	for {
		select {
		case received := <-signals:
			_ = tests.Process.Signal(received) // It may have just ended.
		case err := <-done:
			return err
		}
	}
}

func build(dir string) (root string, err error) {
	module, err := goTool(".", nil, "list", "-m", "-f", "{{.Dir}}", "github.com/belay-run/belay/test")
	if err != nil {
		return "", err
	}
	root = filepath.Dir(module)
	static := []string{"CGO_ENABLED=0"}
	env := static
	if raceDetector {
		env = nil
	}
	_, err = goTool(root, env, "build", "-race="+strconv.FormatBool(raceDetector), "-o", dir,
		"./cmd/belay")
	if err != nil {
		return "", err
	}
	_, err = goTool(module, static, "build", "-race=false", "-o", dir, "./app", "./member")
	return root, err
}

// Build builds one of the programs in belay's own module, and returns its path.
func (c *Cluster) Build(pkg string) string {
	c.t.Helper()
	path := filepath.Join(c.Dir, "built-"+filepath.Base(pkg))
	_, err := goTool(Root(), []string{"CGO_ENABLED=0"}, "build", "-race=false", "-ldflags=-s", "-o", path, pkg)
	c.must(err)
	return path
}

func goTool(dir string, env []string, args ...string) (string, error) {
	command := exec.Command("go", args...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), os.Stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(output)), nil
}
