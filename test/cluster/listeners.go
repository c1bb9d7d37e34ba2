package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// MemberProcesses lists the PIDs of all that has the environment of one of this cluster's members.
func (c *Cluster) MemberProcesses() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if err == nil && bytes.Contains(environment, []byte("BELAY_VOLUME="+c.Dir+"/")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Listeners lists the TCP addresses that some processes listen on, sorted. One of IPv6 stays as the kernel writes it.
func Listeners(pids []int) (addresses []string) {
	sockets := map[string]bool{}
	for _, pid := range pids {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, file := range files {
			target, _ := os.Readlink(file)
			sockets[target] = true
		}
	}
	for _, file := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(file)
		for line := range strings.Lines(string(table)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			fields := strings.Fields(line)
			if fields[state] != listening || !sockets["socket:["+fields[inode]+"]"] {
				continue
			}
			address := strings.TrimPrefix(fields[local], "0000000000000000FFFF0000") // Java maps IPv4 into IPv6.
			var a, b, c, d, port int
			if _, err := fmt.Sscanf(address, "%2X%2X%2X%2X:%X", &d, &c, &b, &a, &port); err == nil {
				address = fmt.Sprintf("%d.%d.%d.%d:%d", a, b, c, d, port)
			}
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
