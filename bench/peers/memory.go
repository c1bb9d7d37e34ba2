package peers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// memoryOf adds up the proportional set size, in MB, of every process that runs a program. For belay that
// takes in the keeper, and leaves out the instances.
func memoryOf(program string) (float64, error) {
	links, err := filepath.Glob("/proc/[0-9]*/exe")
	if err != nil {
		return 0, err
	}
	var total float64
	for _, link := range links {
		if target, _ := os.Readlink(link); target != program {
			continue
		}
		rollup, err := os.ReadFile(filepath.Join(filepath.Dir(link), "smaps_rollup"))
		if err != nil {
			return 0, err
		}
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		var kibibytes float64
		if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
			return 0, fmt.Errorf("read the PSS of %s: %w", link, err)
		}
		total += kibibytes * 1024 / 1e6
	}
	if total == 0 {
		return 0, fmt.Errorf("no process runs %s", program)
	}
	return total, nil
}
