package rig

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPU is the processor time that a process has used, in all of its threads.
func CPU(pid int) (time.Duration, error) {
	const processClock = 2 // The kernel has a clock for each process, whose ID is made of the PID and this.
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|processClock), &used)
	return time.Duration(used.Nano()), err
}

// Figure reads the number after a label in one of a process's files, such as "VmHWM" in "status".
func Figure(pid int, file, label string) (float64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+label+":")
	var figure float64
	if _, err := fmt.Sscan(rest, &figure); err != nil {
		return 0, fmt.Errorf("read %s in the %s of process %d: %w", label, file, pid, err)
	}
	return figure, nil
}

// Megabytes is Figure for a size, which the kernel gives in KiB.
func Megabytes(pid int, file, label string) (float64, error) {
	kibibytes, err := Figure(pid, file, label)
	return kibibytes * 1024 / 1e6, err
}
