package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// procInfo is a process as /proc shows it.
type procInfo struct {
	Identity
	parent, group, session int
	dead                   bool
	tag                    Tag
	cpu, reapedCPU         time.Duration
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) }

// readProc costs a third of the system calls of os.ReadFile, which counts when every process is read.
func readProc(pid int, name string, buffer []byte) ([]byte, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buffer)
	return buffer[:max(n, 0)], err
}

// readProcInfo leaves out the tag.
func readProcInfo(pid int) (procInfo, error) {
	var buffer [1024]byte
	stat, err := readProc(pid, "stat", buffer[:])
	if err != nil {
		return procInfo{}, err
	}
	// The name before these fields may hold spaces and brackets.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 20 {
		return procInfo{}, fmt.Errorf("/proc/%d/stat is cut short", pid)
	}
	proc := procInfo{Identity: Identity{PID: pid}}
	var threads int
	var errs [5]error
	proc.parent, errs[0] = strconv.Atoi(fields[1])
	proc.group, errs[1] = strconv.Atoi(fields[2])
	proc.session, errs[2] = strconv.Atoi(fields[3])
	threads, errs[3] = strconv.Atoi(fields[17])
	proc.Start, errs[4] = strconv.ParseUint(fields[19], 10, 64)
	proc.cpu, proc.reapedCPU = ticks(fields[11:13]), ticks(fields[13:15])
	// A process whose first thread has ended shows as a zombie while its other threads run.
	proc.dead = (fields[0] == "Z" || fields[0] == "X") && threads <= 1
	return proc, errors.Join(errs[:]...)
}

// readTable lists the machine's live processes.
func readTable() ([]procInfo, error) {
	var table []procInfo
	seen := map[int]bool{}
	// A process that ends between the listing and its turn may have left a child that is not listed.
	for again, round := true, 0; again && round < 16; round++ {
		again = false
		pids, err := listNumbers("/proc")
		if err != nil {
			return nil, err
		}
		for _, pid := range pids {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			proc, err := readProcInfo(pid)
			if err == nil && proc.session != 0 { // Kernel threads have no session.
				proc.tag, err = readTag(pid)
			}
			switch {
			case isGone(err) || proc.dead:
				again = true
			case err == nil:
				table = append(table, proc)
			case !errors.Is(err, fs.ErrPermission): // hidepid hides those of other users.
				return nil, err
			}
		}
	}
	return table, nil
}

func listNumbers(path string) ([]int, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return numbers(names), err
}

func numbers(words []string) []int {
	var all []int
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			all = append(all, n)
		}
	}
	return all
}

// childrenOf is exact only while no child is being reaped.
func childrenOf(pid int) (children []int, _ error) {
	dirs, err := threadDirs(pid)
	for _, dir := range dirs {
		list, err := os.ReadFile(dir + "children")
		if err != nil {
			return nil, err
		}
		children = append(children, numbers(strings.Fields(string(list)))...)
	}
	return children, err
}

// threadDirs lists the folder in /proc of each of a process's threads. Each ends in a slash.
func threadDirs(pid int) (dirs []string, _ error) {
	threads, err := listNumbers(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		dirs = append(dirs, fmt.Sprintf("/proc/%d/task/%d/", pid, thread))
	}
	return dirs, err
}
