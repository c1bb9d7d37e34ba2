package peers

import (
	"os"
	"strconv"

	"github.com/belay-run/belay/bench/rig"
)

// overhead adds up the proportional set size, in MB, of a sandbox's processes, but for the app's and its own.
// That takes in belay's keeper, and Nomad's executors and log collectors.
func overhead(app string) (total float64, err error) {
	instance, err := os.Stat(app)
	if err != nil {
		return 0, err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		// One that has ended has no program.
		if program, err := os.Stat("/proc/" + entry.Name() + "/exe"); err != nil || os.SameFile(program, instance) {
			continue
		}
		size, err := rig.Megabytes(pid, "smaps_rollup", "Pss")
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}
