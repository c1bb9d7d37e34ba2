package process

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of times in /proc, on every architecture that Go has.
const tick = 10 * time.Millisecond

// Usage is what a tree's processes take of the machine.
type Usage struct {
	// CPU includes the processes that they have waited for.
	CPU time.Duration
	// Memory is their resident bytes. Files and shared memory count only for the process that has most of them.
	Memory    int64
	Processes int
}

// Target is a tree to measure, with the first process of its container if it has one.
type Target struct {
	Root
	Init Identity
}

// Measure reads the machine's processes once, however many targets there are.
func Measure(targets []Target) ([]Usage, error) {
	table, err := readTable()
	if err != nil {
		return nil, err
	}
	usages, shared := make([]Usage, len(targets)), make([]int64, len(targets))
	for i, owner := range owners(table, targets) {
		if owner == nobody {
			continue
		}
		proc, u := table[i], &usages[owner]
		resident, mapped := readMemory(proc.PID)
		u.CPU += proc.ownCPU() + proc.reapedCPU
		u.Memory += resident - mapped
		u.Processes++
		shared[owner] = max(shared[owner], mapped)
	}
	for i := range usages {
		usages[i].Memory += shared[i]
	}
	return usages, nil
}

const nobody = -1

// owners gives the index of each process's target. It does for many trees at once what treeProcesses does for one,
// but leaves out the orphans that only their reaper can attribute.
func owners(table []procInfo, targets []Target) []int {
	tags, leaders := map[Tag]int{}, map[Identity]int{}
	for i, s := range targets {
		tags[s.Tag] = i
		leaders[s.Leader] = i
		leaders[s.Init] = i
	}
	delete(tags, 0)
	sessions, children := map[int]int{}, map[int][]int{}
	for i, proc := range table {
		if owner, ok := leaders[proc.Identity]; ok {
			sessions[proc.PID] = owner
		}
		children[proc.parent] = append(children[proc.parent], i)
	}

	result := make([]int, len(table))
	var found []int
	for i, proc := range table {
		owner, ok := leaders[proc.Identity]
		if !ok {
			owner, ok = tags[proc.tag]
		}
		if !ok {
			owner, ok = sessions[proc.session]
		}
		result[i] = nobody
		if ok {
			result[i] = owner
			found = append(found, i)
		}
	}
	for n := 0; n < len(found); n++ {
		parent := found[n]
		for _, i := range children[table[parent].PID] {
			if result[i] == nobody && table[i].Start >= table[parent].Start {
				result[i] = result[parent]
				found = append(found, i)
			}
		}
	}
	return result
}

// ownCPU prefers the process's CPU clock, since ticks are too coarse for a short interval.
func (proc procInfo) ownCPU() time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	if unix.ClockGettime(^int32(proc.PID)<<3|schedulerClock, &used) != nil {
		return proc.cpu
	}
	return time.Duration(used.Nano())
}

// readMemory gives a process's resident bytes, and those among them that others may map too.
func readMemory(pid int) (resident, mapped int64) {
	var buffer [256]byte
	statm, _ := readProc(pid, "statm", buffer[:]) // One that has just ended has none.
	var size int64
	_, _ = fmt.Sscan(string(statm), &size, &resident, &mapped)
	page := int64(os.Getpagesize())
	return resident * page, mapped * page
}

func ticks(fields []string) (sum time.Duration) {
	for _, field := range fields {
		n, _ := strconv.ParseInt(field, 10, 64)
		sum += time.Duration(n) * tick
	}
	return sum
}
