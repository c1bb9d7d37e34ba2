package process

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/platform/wait"
)

// Container is a container that commands can be started in.
//
// They are started by runc and not through containerd. That makes them this process's own children, with their
// streams, signals and exits, and lets probes go on while containerd restarts.
type Container struct {
	ID   string   `json:"id"`
	Init Identity `json:"init"`
	// Runc is the program, and State the folder in which it knows the container.
	Runc  string `json:"runc"`
	State string `json:"state"`
	// Dir is a folder on the machine that is removed with the container.
	Dir string `json:"notes"`
	// BaseSpec has the capabilities and limits of its processes.
	BaseSpec specs.Process `json:"bounds"`
}

var errContainerGone = errors.New("its container has ended")

// InRoot runs do on a thread of its own, whose root is that of the container. For a nil container it is the
// machine's root.
func (c *Container) InRoot(do func() error) error {
	if c == nil {
		return OnOwnThread(do)
	}
	root, err := os.Open(fmt.Sprintf("/proc/%d/root", c.Init.PID))
	if err != nil || !c.Init.Alive() {
		_ = root.Close()
		return errContainerGone
	}
	defer root.Close()
	return Chroot(root, do)
}

// Chroot runs do with a folder as the root of its paths. That holds only on do's own goroutine.
func Chroot(root *os.File, do func() error) error {
	return OnOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		if err := unix.Fchdir(int(root.Fd())); err != nil {
			return err
		}
		if err := unix.Chroot("."); err != nil {
			return err
		}
		return do()
	})
}

// OpenNetwork opens the network namespace of a process, which then lasts until the file is closed.
func (id Identity) OpenNetwork() (*os.File, error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", id.PID))
	if err == nil && !id.Alive() { // Its PID may be another's by now.
		return nil, errors.Join(os.ErrProcessDone, namespace.Close())
	}
	return namespace, err
}

// InNetwork runs do in the network namespace of a process. That holds only on do's own goroutine.
func (id Identity) InNetwork(do func() error) error {
	namespace, err := id.OpenNetwork()
	if err != nil {
		return err
	}
	defer namespace.Close()
	return OnOwnThread(func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return do()
	})
}

// OnOwnThread runs do on a thread of its own, which ends afterwards. So do may change that thread's root, user or
// namespace.
func OnOwnThread(do func() error) error {
	outcome := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			outcome <- do()
			return
		}
		// The first thread cannot end, and is the one that /proc/self describes.
		defer runtime.UnlockOSThread()
		outcome <- OnOwnThread(do)
	}()
	return <-outcome
}

// startInContainer starts a command in its container. The tree's leader is the command itself. On a terminal it is
// runc, which stays to relay the container's terminal.
func (r *Reaper) startInContainer(command Command, options Options) (*Tree, error) {
	container := command.Container
	described := command.OCISpec(container.BaseSpec, command.Args)
	described.Terminal = options.Terminal
	spec, _, err := MemoryFile(described) // Its environment may hold secrets, which must not reach a disk.
	if err != nil {
		return nil, err
	}
	defer spec.Close()
	pidFile := filepath.Join(container.Dir, rand.Text())
	defer os.Remove(pidFile)
	args := []string{
		"runc", "--root", container.State, "exec", "--process", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), spec.Fd()),
		"--pid-file", pidFile,
	}
	if !options.Terminal {
		args = append(args, "--detach")
	}

	r.expect(+1)
	defer r.expect(-1)
	options.Tag = cmp.Or(options.Tag, NewTag()) // Nothing else ties orphans in a container to their tree.
	tree, err := r.Start(Command{
		Setting: Setting{Dir: "/", Env: []string{}},
		Path:    container.Runc,
		Args:    append(args, container.ID),
	}, options)
	if err != nil {
		return nil, err
	}
	tree.inContainer = true
	const timeout = time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if options.Terminal {
		wait.Until(ctx, 10*time.Millisecond, func() bool {
			_, err := os.Stat(pidFile)
			return err == nil || !tree.Leader.Alive()
		})
		return tree, nil
	}
	if !wait.On(ctx, tree.exited) {
		tree.Wait(Stop{}.Now())
		return nil, fmt.Errorf("runc has not started it within %s", timeout)
	}
	// Without a PID, the tree ends as runc did, which has said why on the command's stderr.
	text, _ := os.ReadFile(pidFile)
	if pid, err := strconv.Atoi(string(text)); err == nil && tree.exit.Code == 0 {
		r.setLeader(tree, pid)
	}
	return tree, nil
}

// OCISpec describes a process for a container's runtime. It takes the capabilities and limits from base.
func (s Setting) OCISpec(base specs.Process, args []string) *specs.Process {
	base.Args = args
	base.Env = s.Env
	base.Cwd = s.Dir
	base.User = specs.User{} // Root.
	if u := s.User; u != nil {
		base.User = specs.User{UID: u.UID, GID: u.GID, AdditionalGids: u.Groups}
	}
	return &base
}

// expect counts the commands that runc is about to leave to this process, whose exits may come before their PIDs.
func (r *Reaper) expect(more int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expected += more
	if r.expected == 0 {
		clear(r.early)
	}
}

// setLeader makes the process that runc has left behind the leader of runc's tree.
func (r *Reaper) setLeader(tree *Tree, pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if exit := r.early[pid]; exit != nil {
		tree.Leader.PID = pid
		tree.exit = exit
	} else if leader, err := Identify(pid); err == nil {
		tree.Leader = leader
		tree.exit = nil
		tree.exited = make(chan struct{})
	}
}
