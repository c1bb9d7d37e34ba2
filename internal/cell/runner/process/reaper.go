package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/cgroup"
	"github.com/belay-run/belay/internal/platform/wait"
)

// Reaper starts trees and inherits their orphans. It collects every child of this process, so nothing
// else in the process may start one.
type Reaper struct {
	forks chan func()
	// scans lets trees that end together share one reading of /proc, which is then in table.
	scans wait.Coalescer
	table atomic.Pointer[[]procInfo]
	done  sync.WaitGroup

	// mu is held while a child is started or reaped. Under it, a leader that has not exited keeps its PID.
	mu    sync.Mutex
	trees map[*Tree]struct{}
	// early has the exits of unknown children, for as long as any are expected.
	early    map[int]*Exit
	expected int
}

// NewReaper makes this process a child subreaper.
func NewReaper() (*Reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming a child subreaper: %w", err)
	}
	// A child inherits a signal that is ignored, but not one that is handled.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU,
		unix.SIGCONT)
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)

	r := &Reaper{forks: make(chan func()), trees: map[*Tree]struct{}{}, early: map[int]*Exit{}}
	r.done.Go(func() {
		defer signal.Stop(exits)
		// Children take their signal mask from the thread that forks, and their parent's death is its end.
		runtime.LockOSThread()
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
		for {
			select {
			case <-exits:
				r.reap()
			case fork, open := <-r.forks:
				if !open {
					return
				}
				fork()
			}
		}
	})
	return r, nil
}

// Close may be called once every tree has been waited for. It kills any orphan that none of them claimed.
func (r *Reaper) Close() {
	if children, err := childrenOf(os.Getpid()); err != nil || len(children) > 0 {
		r.Adopt(Root{}).Wait(nil)
	}
	close(r.forks)
	r.done.Wait()
}

// Options says how a leader is started.
type Options struct {
	Tag   Tag
	Stdio [3]*os.File
	// Terminal makes its standard input its controlling terminal.
	Terminal bool
	// KillWithParent has the kernel kill it if this process dies.
	KillWithParent bool
	// Group, if there is one, has it from its start.
	Group cgroup.Group
}

// Start runs a command in a session of its own, with every signal unblocked and at its default.
func (r *Reaper) Start(command Command, options Options) (tree *Tree, err error) {
	if command.Container != nil {
		return r.startInContainer(command, options)
	}
	attributes := &syscall.ProcAttr{
		Dir:   command.Dir,
		Env:   command.Env,
		Files: []uintptr{options.Stdio[0].Fd(), options.Stdio[1].Fd(), options.Stdio[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: options.Terminal},
	}
	defer runtime.KeepAlive(options.Stdio)
	if user := command.User; user != nil {
		attributes.Sys.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	}
	if options.KillWithParent {
		attributes.Sys.Pdeathsig = unix.SIGKILL
	}
	forked := make(chan struct{})
	r.forks <- func() {
		tree, err = r.fork(command, options, attributes)
		close(forked)
	}
	<-forked
	if err != nil {
		return nil, command.explain(err)
	}
	return tree, nil
}

func (r *Reaper) fork(command Command, options Options, attributes *syscall.ProcAttr) (*Tree, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	leave, err := options.Group.Enter(attributes.Sys)
	if err != nil {
		//nolint:errorlint // It is not about the program.
		return nil, fmt.Errorf("its memory cannot be limited: %v", err)
	}
	defer leave()
	remove, err := options.Tag.apply()
	if err != nil {
		return nil, err
	}
	pid, err := syscall.ForkExec(command.Path, command.Args, attributes)
	remove()
	if err != nil {
		return nil, err
	}
	leader, err := Identify(pid)
	if err != nil {
		_ = unix.Kill(-pid, unix.SIGKILL)
		return nil, err
	}
	tree := &Tree{Root: Root{Leader: leader, Tag: options.Tag}, reaper: r, child: true, exited: make(chan struct{})}
	r.trees[tree] = struct{}{}
	return tree, nil
}

// Adopt takes up a tree that another process started during this boot, or what is left of it.
func (r *Reaper) Adopt(root Root) *Tree {
	tree := &Tree{Root: root, reaper: r, exited: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trees[tree] = struct{}{}
	return tree
}

func (r *Reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if pid <= 0 {
			return
		}
		claimed := false
		for tree := range r.trees {
			if tree.child && tree.Leader.PID == pid && tree.exit == nil {
				tree.exit = exitOf(status)
				claimed = true
				close(tree.exited)
			}
		}
		if !claimed && r.expected > 0 {
			r.early[pid] = exitOf(status)
		}
	}
}

// processes finds the live processes of a tree.
func (r *Reaper) processes(tree *Tree) ([]procInfo, error) {
	if r.leftNoOrphans(tree) {
		return nil, nil
	}
	err := r.scans.Do(r.scan)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return treeProcesses(*r.table.Load(), tree.Root, os.Getpid(), r.others(tree)), nil
}

func (r *Reaper) scan() error {
	table, err := readTable()
	if err == nil {
		r.table.Store(&table)
	}
	return err
}

// leftNoOrphans saves reading all of /proc after a usual exit. Every orphan of a child becomes a child of this
// process. So a tree has left none if each child of this process belongs to another tree.
func (r *Reaper) leftNoOrphans(tree *Tree) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if tree.exit == nil || tree.inContainer {
		return false
	}
	children, err := childrenOf(os.Getpid())
	if err != nil {
		return false
	}
	others := r.others(tree)
	leaders := make(map[int]bool, len(others))
	for other := range r.trees {
		if other.child && other.exit == nil {
			leaders[other.Leader.PID] = true
		}
	}
	for _, pid := range children {
		if leaders[pid] {
			continue
		}
		tag, _ := readTag(pid)
		if !slices.ContainsFunc(others, func(other Root) bool { return other.tagged(procInfo{tag: tag}) }) {
			return false
		}
	}
	return true
}

// others lists the trees, but for one, whose orphans come to this process.
func (r *Reaper) others(but *Tree) []Root {
	var roots []Root
	for tree := range r.trees {
		if tree != but && tree.child {
			roots = append(roots, tree.Root)
		}
	}
	return roots
}

func (r *Reaper) remove(tree *Tree) {
	r.reap()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.trees, tree)
}
