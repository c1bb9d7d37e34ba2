package membercmd

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Contained reports whether the member runs from an image. It then listens on every address of its container.
func Contained() bool { return os.Getenv("BELAY_IP") == "0.0.0.0" }

// IsInit reports whether this process is the first in its container.
func IsInit() bool { return os.Getpid() == 1 }

// Init runs this process's command line again as its child, and returns that one's exit code. Meanwhile it reaps
// the container's orphans, of which every run of an Erlang tool leaves some.
func Init() int {
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT)
	child, err := syscall.ForkExec("/proc/self/exe", os.Args, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		return ExitCode(fmt.Errorf("cannot start the member's command: %w", err))
	}
	go func() {
		for stop := range stops {
			if number, ok := stop.(syscall.Signal); ok {
				_ = syscall.Kill(-child, number) // It may have just ended.
			}
		}
	}()
	for {
		var status syscall.WaitStatus
		switch ended, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return ExitCode(fmt.Errorf("cannot wait for the member's command: %w", err))
		case ended != child:
		case status.Signaled():
			return 128 + int(status.Signal())
		default:
			return status.ExitStatus()
		}
	}
}
