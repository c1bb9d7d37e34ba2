package cgroup

import (
	"slices"
	"strconv"
)

// Memory is what counts against the group's limit, less the file cache that the kernel would drop first.
func (g Group) Memory() (bytes int64, ok bool) {
	file, idle := "memory.usage_in_bytes", "total_inactive_file"
	if g.V2 {
		file, idle = "memory.current", "inactive_file"
	}
	if g.Dir == "" {
		return 0, false
	}
	if used := g.words(file); len(used) == 1 {
		bytes, _ = strconv.ParseInt(used[0], 10, 64)
	}
	stat := g.words("memory.stat")
	if at := slices.Index(stat, idle); at >= 0 && at+1 < len(stat) {
		cache, _ := strconv.ParseInt(stat[at+1], 10, 64)
		bytes -= cache
	}
	return bytes, bytes > 0
}
