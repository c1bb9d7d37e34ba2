package process

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/platform/wait"
)

// Identity names one process of one boot. A PID alone does not, since it is used again.
type Identity struct {
	PID int `json:"pid"`
	// Start is in clock ticks since the boot.
	Start uint64 `json:"start"`
}

// Identify names the process that has this PID now.
func Identify(pid int) (Identity, error) {
	proc, err := readProcInfo(pid)
	return proc.Identity, err
}

// BootID differs after each boot of the machine.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

// Uptime is a clock that all processes of one boot share, and that nobody can set.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}

// Alive reports whether the process still runs. In doubt, such as with no file descriptor to spare, it does.
func (id Identity) Alive() bool {
	proc, err := readProcInfo(id.PID)
	if err != nil {
		return !isGone(err)
	}
	return proc.Start == id.Start && !proc.dead
}

// Environment is what the process started with, unless it has written over that or may not be read.
func (id Identity) Environment() []string {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(id.PID) + "/environ")
	if err != nil || !id.Alive() {
		return nil
	}
	return strings.Split(string(data), "\x00")
}

// Signal reaches this process or none: the descriptor pins the PID's owner before it is checked.
func (id Identity) Signal(signal syscall.Signal) {
	fd, noDescriptor := unix.PidfdOpen(id.PID, 0)
	if noDescriptor == nil {
		defer unix.Close(fd)
	}
	if now, err := Identify(id.PID); err != nil || now != id {
		return
	}
	if noDescriptor != nil || errors.Is(unix.PidfdSendSignal(fd, signal, nil, 0), unix.ENOSYS) {
		_ = unix.Kill(id.PID, signal)
	}
}

// AwaitExit waits until the process, which need not be a child, has ended, or until ctx ends.
func (id Identity) AwaitExit(ctx context.Context) error {
	id.awaitDescriptor(ctx)
	// Only kernels before 5.3, and some sandboxes, have no such descriptor and need this polling.
	if !wait.Until(ctx, 250*time.Millisecond, func() bool { return !id.Alive() }) {
		return context.Cause(ctx)
	}
	return nil
}

// ExitsWithin waits for the process to end, and reports whether it did in time.
func (id Identity) ExitsWithin(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return id.AwaitExit(ctx) == nil
}

func (id Identity) awaitDescriptor(ctx context.Context) {
	fd, err := unix.PidfdOpen(id.PID, 0)
	if err != nil {
		return
	}
	_ = unix.SetNonblock(fd, true) // The runtime then polls it, and no thread waits.
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool { return !id.Alive() })
	}
}
