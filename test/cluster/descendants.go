package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

// process is a line of the kernel's table.
type process struct {
	pid, parent int
	// ended says that it has let go of its files and ports, and only waits to be reaped.
	ended bool
}

func readProcess(pid int) (process, bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return process{}, false
	}
	const state, parent, threads = 0, 1, 17 // Counted from after the name, which may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= threads {
		return process{}, false
	}
	p := process{pid: pid, ended: string(fields[state]) == "Z" && string(fields[threads]) == "1"}
	p.parent, _ = strconv.Atoi(string(fields[parent]))
	return p, true
}

// Alive reports whether a process still runs.
func Alive(pid int) bool {
	p, ok := readProcess(pid)
	return ok && !p.ended
}

func (p process) hasInEnvironment(text string) bool {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.pid))
	return bytes.Contains(environment, []byte(text))
}

// descendants lists the running descendants of this process that match, and all of theirs, parents first.
func descendants(match func(process) bool) []process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(pid); ok && !p.ended {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	var found []process
	var walk func(parent int, matched bool)
	walk = func(parent int, matched bool) {
		for _, p := range children[parent] {
			matches := matched || match(p)
			if matches {
				found = append(found, p)
			}
			walk(p.pid, matches)
		}
	}
	walk(os.Getpid(), false)
	return found
}

// killAll ends the descendants that match, and all of theirs. It touches no other process.
func killAll(match func(process) bool) error {
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		reapContained()
		left := descendants(match)
		if len(left) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("these processes outlive SIGKILL: %+v", left)
		}
		for _, p := range left {
			_ = syscall.Kill(p.pid, syscall.SIGKILL) // It may have just ended.
		}
	}
}

// reapZombies is only for when no command is being waited for.
func reapZombies() {
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}

// reapContained reaps the orphans that have come to this process out of containers, none of which can end before that.
func reapContained() {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range bytes.FieldsSeq(children) {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%s/status", child))
			if pid, err := strconv.Atoi(string(child)); err == nil && hasInnerPID.Match(status) {
				_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil)
			}
		}
	}
}

var hasInnerPID = regexp.MustCompile(`\nNSpid:\t\d+\t\d`)
