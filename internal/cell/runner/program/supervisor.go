// Package program runs an instance or a task that takes several steps.
//
// The instance's main process is a supervisor: belay's own binary, which the keeper spawns like any other
// command. It runs the steps and the checks with or without an agent, and leaves its status in a file. It
// passes a SIGTERM on to each step once, and exits last. A failed check signals nothing.
//
// It knows nothing of the API.
package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

// Command is the first argument of a belay process that is to be a supervisor.
const Command = "supervisor"

type supervisor struct {
	Plan
	folder    Folder
	reaper    *process.Reaper
	null      *os.File
	downloads downloadClock
	// killed says that a step has outlasted the stop timeout.
	killed atomic.Bool
}

func (s *supervisor) recordKill(ended *process.Tree) {
	if ended.Killed {
		s.killed.Store(true)
	}
}

// Main runs a supervisor, given the arguments after Command, and returns its exit code.
func Main(args []string) int {
	if len(args) == 1 && args[0] == rlimitArgument {
		return rlimitMain()
	}
	if len(args) != 1 {
		fmt.Fprintln(os.Stderr, "belay: a cell starts its own supervisors; run `belay up` or `belay cell`")
		return 2
	}
	ctx, cancel := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer cancel()
	s := &supervisor{folder: Folder(args[0])}
	if err := s.open(); err != nil {
		fmt.Fprintln(os.Stderr, "belay: cannot start the program:", err)
		return 1
	}
	err := s.run(ctx)
	s.reaper.Close()
	status := Status{Phase: Ended, Reason: exitError(0).Error(), Killed: s.killed.Load() && ctx.Err() != nil}
	if err == nil && s.Task && s.Program.GetResultFile() != "" {
		status.Result, err = s.result()
	}
	if err != nil {
		code, _ := errors.AsType[exitError](err)
		status.Reason = err.Error()
		status.Code = max(int(code), 1)
	}
	if err := s.folder.saveStatus(status); err != nil {
		fmt.Fprintln(os.Stderr, "belay: cannot record how the program ended:", err)
		return max(status.Code, 1)
	}
	return status.Code
}

func (s *supervisor) open() (err error) {
	s.Plan, err = s.folder.takePlan()
	if err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("belay-program"), 0)
	// Any step's user may open /dev/stdout. Nobody else can reach the pipes, whose folder is closed.
	for _, pipe := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := pipe.Stat(); err == nil && info.Mode().Type() == os.ModeNamedPipe {
			_ = pipe.Chmod(0o622)
		}
	}
	s.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	s.reaper, err = process.NewReaper()
	return err
}

// run returns once every step has ended, with the outcome of the first of main and the sidecars to do so.
func (s *supervisor) run(parent context.Context) error {
	background := executor{supervisor: s, stdout: os.Stdout, stderr: os.Stderr, spawned: func() {}, clock: &s.downloads}
	if err := background.execute(parent, s.Program.GetSetup()); err != nil {
		return err
	}
	started := make(chan struct{})
	main := background
	main.spawned = sync.OnceFunc(func() { close(started) })

	ctx, stop := context.WithCancel(parent)
	defer stop()
	sidecars := s.Program.GetSidecars()
	outcomes := make(chan error, 1+len(sidecars))
	var steps, watcher sync.WaitGroup
	defer steps.Wait()
	// With checks to watch it by, and no sidecar whose end is tied to it, main may leave a daemon and exit.
	daemons := !s.Task && len(sidecars) == 0 && (len(s.Program.GetChecks()) > 0 || s.Program.GetMonitor() != nil)
	if daemons {
		main.detached = func(tree *process.Tree) {
			steps.Go(func() {
				<-ctx.Done()
				tree.StopDetached(time.Now().Add(s.StopTimeout))
				s.recordKill(tree)
			})
		}
	}
	steps.Go(func() {
		err := main.execute(ctx, s.Program.GetMain())
		if err == nil && daemons {
			main.spawned() // Even if it had no process, the checks decide from here on.
			<-ctx.Done()
		}
		outcomes <- err
	})
	for _, sidecar := range sidecars {
		steps.Go(func() { outcomes <- background.execute(ctx, sidecar) })
	}
	h := &health{supervisor: s}
	if !s.Task {
		watcher.Go(func() { h.watch(ctx, started) })
	}
	err := <-outcomes
	stop()
	watcher.Wait()
	if len(sidecars) > 0 && h.status.Phase == Ready {
		// The others may take long to stop, and it should get no requests meanwhile.
		_ = s.folder.saveStatus(Status{Phase: NotReady, Reason: "it is stopping"})
	}
	return err
}
