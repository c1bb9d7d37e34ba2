package cgroup

import "strconv"

// Memory is what counts against the group's limit, less the file cache that the kernel would drop first.
func (g Group) Memory() (bytes int64, ok bool) {
	file := "memory.usage_in_bytes"
	inactive := "total_inactive_file"
	if g.V2 {
		file = "memory.current"
		inactive = "inactive_file"
	}
	if used := g.words(file); len(used) == 1 {
		bytes, _ = strconv.ParseInt(used[0], 10, 64)
	}
	bytes -= g.counter("memory.stat", inactive)
	return bytes, bytes > 0
}
