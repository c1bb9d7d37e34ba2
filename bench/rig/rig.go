// Package rig is what the benchmark's parts share: the built programs, and starting and measuring processes.
package rig

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// Rig is what a part of the benchmark is given.
type Rig struct {
	// Belay and App are the paths of belay and of a minimal server that listens on $PORT.
	Belay, App string
	// Dir is the part's own, and is removed afterwards.
	Dir string
	Out io.Writer
}

// Printf writes a line of the results.
func (r Rig) Printf(format string, args ...any) { fmt.Fprintf(r.Out, format+"\n", args...) }

// Daemon is a belay process that serves.
type Daemon struct{ command *exec.Cmd }

// Start runs one of belay's daemons, and returns once it serves. Its log goes to the end of a file.
func (r Rig) Start(ctx context.Context, log string, args ...string) (*Daemon, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// It is ended by Stop, not by ctx, since only an interrupt stops its instances too.
	command := exec.CommandContext(context.WithoutCancel(ctx), r.Belay, args...)
	command.Stderr, command.SysProcAttr = file, &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT}
	banner, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	d := &Daemon{command}
	if _, err := bufio.NewReader(banner).ReadString('\n'); err != nil {
		d.Stop(os.Kill)
		said, _ := os.ReadFile(log)
		return nil, fmt.Errorf("belay %s did not start: %s", args[0], said[max(0, len(said)-2000):])
	}
	return d, nil
}

// PID is that of the process that was started.
func (d *Daemon) PID() int { return d.command.Process.Pid }

// Stop signals it and waits for its end. It may be repeated.
func (d *Daemon) Stop(signal os.Signal) {
	_ = d.command.Process.Signal(signal)
	_ = d.command.Wait()
}

// Median is the middle one of some values, of which there is at least one.
func Median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
