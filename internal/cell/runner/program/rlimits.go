package program

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// rlimitArgument follows Command for a process that is to limit itself and then become a run step. Go
// can set no limit between a fork and its exec.
const rlimitArgument = "--confine"

// limitedCommand reaches that process as its standard input, a file in which it leaves any failure.
type limitedCommand struct {
	Command              process.Command
	OpenFiles, Processes *uint64
}

func (c limitedCommand) run(await func(command process.Command, stdin *os.File) error) error {
	file, size, err := process.MemoryFile(c)
	if err != nil {
		return fmt.Errorf("cannot set its limits: %w", err)
	}
	defer file.Close()
	setting := process.Setting{Dir: "/", Env: []string{"GOMAXPROCS=1", "GOGC=off"}}
	err = await(process.Command{
		Setting: setting,
		Path:    "/proc/self/exe",
		Args:    []string{os.Args[0], Command, rlimitArgument},
	}, file)
	if failure, _ := io.ReadAll(io.NewSectionReader(file, int64(size), math.MaxInt32)); len(failure) > 0 {
		return errors.New(string(failure))
	}
	return err
}

// rlimitMain returns only if it fails.
func rlimitMain() int {
	var c limitedCommand
	data, err := io.ReadAll(os.Stdin)
	if err != nil || json.Unmarshal(data, &c) != nil {
		return 2
	}
	fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return 2
	}
	_, _ = unix.Write(fd, []byte(c.exec().Error()))
	return 1
}

func (c limitedCommand) exec() error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	if err := unix.Dup3(int(null.Fd()), 0, 0); err != nil {
		return err
	}
	limits := map[int]*uint64{unix.RLIMIT_NOFILE: c.OpenFiles, unix.RLIMIT_NPROC: c.Processes}
	// Only root can raise a limit. Lowering comes last, since this process is subject to it too.
	for resource, limit := range limits {
		if limit != nil && *limit > hardLimit(resource) {
			_ = syscall.Setrlimit(resource, &syscall.Rlimit{Cur: *limit, Max: *limit})
		}
	}
	if user := c.Command.User; user != nil {
		uid, gid := user.IDs()
		if err := errors.Join(syscall.Setgroups(groupsOf(user)), syscall.Setgid(gid), syscall.Setuid(uid)); err != nil {
			return fmt.Errorf("cannot become user %q: %w", user.Name, err)
		}
	}
	if err := os.Chdir(c.Command.Dir); err != nil {
		return err
	}
	for resource, limit := range limits {
		if limit == nil {
			continue
		}
		value := min(*limit, hardLimit(resource))
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: value, Max: value}); err != nil {
			return fmt.Errorf("cannot set its limits: %w", err)
		}
	}
	return fmt.Errorf("cannot run %q: %w", c.Command.Path, syscall.Exec(c.Command.Path, c.Command.Args, c.Command.Env))
}

// withRlimits is a container whose commands have a step's limits, which its runtime sets. It is nil for nil.
func withRlimits(container *process.Container, step *model.RunStep) *process.Container {
	if container == nil {
		return nil
	}
	own := *container
	set := func(name string, resource int, limit *uint64) {
		if limit != nil {
			value := min(*limit, hardLimit(resource))
			others := slices.DeleteFunc(slices.Clone(own.BaseSpec.Rlimits), func(r specs.POSIXRlimit) bool {
				return r.Type == name
			})
			own.BaseSpec.Rlimits = slices.Concat(others, []specs.POSIXRlimit{{Type: name, Soft: value, Hard: value}})
		}
	}
	set("RLIMIT_NOFILE", unix.RLIMIT_NOFILE, step.MaxOpenFiles)
	set("RLIMIT_NPROC", unix.RLIMIT_NPROC, step.MaxProcesses)
	return &own
}

func hardLimit(resource int) uint64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(resource, &limit) // It fails only for a resource that does not exist.
	return limit.Max
}
