package process

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Box is a container that commands can be started in.
//
// They are started by runc and not through containerd. That makes them this process's own children, with their
// streams, signals and exits, and lets probes go on while containerd restarts.
type Box struct {
	ID   string   `json:"id"`
	Init Identity `json:"init"`
	// Runc is the program, and State the folder in which it knows the container.
	Runc  string `json:"runc"`
	State string `json:"state"`
	// Notes is a folder for as long as the container lives.
	Notes string `json:"notes"`
	// Bounds has the capabilities and limits of its processes.
	Bounds specs.Process `json:"bounds"`
}

var errBoxGone = errors.New("its container has ended")

// Within runs do with the container's files as the root of its paths, or with a nil box as it is. That
// holds only on do's own goroutine, which has a thread that it may change as it likes.
func (b *Box) Within(do func() error) error {
	if b == nil {
		return Apart(do)
	}
	root, err := os.Open(fmt.Sprintf("/proc/%d/root", b.Init.PID))
	if err != nil || !b.Init.Alive() {
		_ = root.Close()
		return errBoxGone
	}
	defer root.Close()
	return Rooted(root, do)
}

// Rooted runs do, apart, with a folder as the root of its paths.
func Rooted(root *os.File, do func() error) error {
	return Apart(func() error {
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

// Apart runs do on a thread that runs nothing else, and ends with it.
func Apart(do func() error) error {
	outcome := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			outcome <- do()
			return
		}
		// The first thread cannot end, and is the one that /proc/self describes.
		defer runtime.UnlockOSThread()
		outcome <- Apart(do)
	}()
	return <-outcome
}

// enter starts a command in its box. Its tree's leader is the command itself, but on a terminal it is runc,
// which stays to relay the container's own.
func (r *Reaper) enter(command Command, options Options) (*Tree, error) {
	box := command.Box
	described, err := describe(command, options.Terminal)
	if err != nil {
		return nil, err
	}
	defer described.Close()
	pidFile := filepath.Join(box.Notes, rand.Text())
	defer os.Remove(pidFile)
	args := []string{
		"runc", "--root", box.State, "exec", "--process", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), described.Fd()),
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
		Path:    box.Runc,
		Args:    append(args, box.ID),
	}, options)
	if err != nil {
		return nil, err
	}
	tree.boxed = true
	const patience = time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if options.Terminal {
		awaitFile(ctx, pidFile, tree.exited)
		return tree, nil
	}
	select {
	case <-tree.exited:
	case <-ctx.Done():
		tree.Wait(killed())
		return nil, fmt.Errorf("runc has not started it within %s", patience)
	}
	// Without a PID, the tree ends as runc did, which has said why on the command's stderr.
	text, _ := os.ReadFile(pidFile)
	if pid, err := strconv.Atoi(string(text)); err == nil && tree.exit.Code == 0 {
		r.relead(tree, pid)
	}
	return tree, nil
}

func killed() <-chan Stop {
	stops := make(chan Stop, 1)
	stops <- Stop{}
	return stops
}

// awaitFile returns once a file exists, or will not.
func awaitFile(ctx context.Context, path string, never <-chan struct{}) {
	for _, err := os.Stat(path); err != nil; _, err = os.Stat(path) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-never:
			return
		case <-ctx.Done():
			return
		}
	}
}

// describe writes a command for runc, in memory, since its environment may hold secrets.
func describe(command Command, terminal bool) (*os.File, error) {
	p := command.Box.Bounds
	p.Args, p.Env, p.Cwd, p.Terminal, p.User = command.Args, command.Env, command.Dir, terminal, command.User.InBox()
	fd, err := unix.MemfdCreate("process", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "process")
	if err := json.NewEncoder(file).Encode(p); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// InBox is the user as a container's runtime takes it. A nil user is root.
func (u *User) InBox() specs.User {
	if u == nil {
		return specs.User{}
	}
	return specs.User{UID: u.UID, GID: u.GID, AdditionalGids: u.Groups}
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

// relead makes the process that runc has left behind the leader of runc's tree.
func (r *Reaper) relead(tree *Tree, pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if exit := r.early[pid]; exit != nil {
		tree.Leader, tree.exit = Identity{PID: pid, Start: tree.Leader.Start}, exit
	} else if leader, err := Identify(pid); err == nil {
		tree.Leader, tree.exit, tree.exited = leader, nil, make(chan struct{})
	}
}
