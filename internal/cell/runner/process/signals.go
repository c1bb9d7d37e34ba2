package process

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file reads from /proc how a process would take a signal.

var shells = []string{"sh", "dash", "bash", "ash", "ksh", "mksh", "zsh"}

// signalSet has a bit for each signal.
type signalSet uint64

func (s signalSet) has(signal syscall.Signal) bool { return s&(1<<(signal-1)) != 0 }

// signalHandling is how a process takes signals. It is zero for one that has gone.
type signalHandling struct {
	shell           bool
	caught, ignored signalSet
}

func readSignalHandling(id Identity) signalHandling {
	var buffer [4096]byte
	line, _ := readProc(id.PID, "cmdline", buffer[:])
	program, _, _ := strings.Cut(string(line), "\x00") // For a script, this is its interpreter.
	status, _ := readProc(id.PID, "status", buffer[:])
	handling := signalHandling{shell: slices.Contains(shells, path.Base(program))}
	handling.caught, _ = parseSignalSet(status, "SigCgt")
	handling.ignored, _ = parseSignalSet(status, "SigIgn")
	return handling
}

func parseSignalSet(status []byte, name string) (signalSet, error) {
	set, err := strconv.ParseUint(fieldOf(status, name), 16, 64)
	return signalSet(set), err
}

// fieldOf finds a value in a file such as /proc/PID/status, but not on its first line.
func fieldOf(file []byte, name string) string {
	_, rest, _ := bytes.Cut(file, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(value)
}

// ignores reports whether a signal would do nothing.
func (handling signalHandling) ignores(signal syscall.Signal) bool {
	harmless := signal == unix.SIGWINCH || signal == unix.SIGCONT
	return handling.ignored.has(signal) || harmless && !handling.caught.has(signal)
}

// fileOf names the file behind a descriptor, or is empty.
func fileOf(proc procInfo, fd int) string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", proc.PID, fd))
	return name
}

// readsFromAny reports whether a process's input is a pipe from the output of one of these.
func readsFromAny(reader procInfo, writers []procInfo) bool {
	input := fileOf(reader, unix.Stdin)
	return strings.HasPrefix(input, "pipe:") && slices.ContainsFunc(writers, func(writer procInfo) bool {
		return fileOf(writer, unix.Stdout) == input || fileOf(writer, unix.Stderr) == input
	})
}

// inForeground reports whether a shell's child is surely a command that it waits for. Such a one inherits the
// shell's input, which belay opens for writing too. One in the background gets /dev/null, opened only for reading.
func inForeground(child, shell procInfo) bool {
	var buffer [256]byte
	info, _ := readProc(child.PID, "fdinfo/0", buffer[:])
	flags, err := strconv.ParseUint(fieldOf(info, "flags"), 8, 32)
	return err == nil && flags&unix.O_ACCMODE == unix.O_RDWR && child.group == shell.group
}
