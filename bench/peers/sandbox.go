package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// trialVariable holds the trial, as JSON, for a sandbox's first process.
	trialVariable = "BELAY_BENCH_TRIAL"
	// patience bounds a trial, apart from its loads.
	patience = 3 * time.Minute
	// logName is the file that all of a trial's programs write to.
	logName = "log"
)

// runSandboxed runs a trial in a copy of this program that has namespaces of its own. The kernel ends every
// process and mount in them with that one.
func runSandboxed(ctx context.Context, t trial, parent string) (f figures, err error) {
	t.Dir, err = os.MkdirTemp(parent, t.Subject)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(t.Dir)
	if t.Subject == "nomad" {
		t.Cgroups = map[string]string{}
		defer func() { err = errors.Join(err, removeCgroups(t.Cgroups)) }()
		if err := makeCgroups(t.Cgroups); err != nil {
			return nil, fmt.Errorf("make its cgroups: %w", err)
		}
	}
	order, err := json.Marshal(t)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience+2*t.Load)
	defer cancel()
	command := exec.CommandContext(ctx, "/proc/self/exe")
	// Nothing else is passed on, since the peers take settings and proxies from their environment.
	command.Env = []string{
		trialVariable + "=" + string(order), "PATH=" + os.Getenv("PATH"), "HOME=" + t.Dir, "CHECKPOINT_DISABLE=1",
	}
	command.Dir, command.Stderr = t.Dir, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS, Setpgid: true, Pdeathsig: syscall.SIGKILL,
	}
	answer, err := command.Output()
	if err != nil {
		said, _ := os.ReadFile(filepath.Join(t.Dir, logName))
		return nil, fmt.Errorf("%w; its log ends:\n%s", errors.Join(ctx.Err(), err), said[max(0, len(said)-2000):])
	}
	err = json.Unmarshal(answer, &f)
	return f, err
}

func sandboxMain(order string) (code int) {
	if err := runTrial(order); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func runTrial(order string) error {
	var t trial
	if err := json.Unmarshal([]byte(order), &t); err != nil {
		return err
	}
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is set outside a sandbox; unset it", trialVariable)
	}
	if err := setUpNamespaces(t.Cgroups); err != nil {
		return fmt.Errorf("set up the sandbox: %w", err)
	}
	f, err := measures[t.Measure].take(context.Background(), t)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(f)
}

// setUpNamespaces gives the new namespaces a /proc, an empty /run, their cgroups, and loopback.
func setUpNamespaces(cgroups map[string]string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	for point, kind := range map[string]string{"/proc": "proc", "/run": "tmpfs"} {
		if err := unix.Mount(kind, point, kind, 0, ""); err != nil {
			return fmt.Errorf("mount %s: %w", point, err)
		}
	}
	for point, cgroup := range cgroups {
		if err := unix.Mount(cgroup, point, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount %s: %w", point, err)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback)
}

// launch starts a program that runs until the sandbox ends, after writing the files that it needs.
func launch(ctx context.Context, files map[string]string, args ...string) error {
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(logName, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Stdout, command.Stderr = log, log
	return command.Start()
}
