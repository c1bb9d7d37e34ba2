package container

import (
	"fmt"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Command is the first argument of a belay process that only holds a container open.
const Command = "idle"

// Main is the first process of a container whose commands are started from outside. It collects their orphans,
// until it is signalled.
func Main([]string) int {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "belay: a cell starts its own containers; run `belay up` or `belay cell`")
		return 2
	}
	signal.Ignore(unix.SIGCHLD) // The kernel then collects them.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM)
	<-stop
	return 0
}

// Idle returns the command of such a process, given where the container has belay's binary. If that was built
// with cgo, it brings the machine's C library along, since the image may have another or none.
func Idle(binary string) (args []string, mounts []Mount) {
	const libraries = "/.belay-libraries"
	maps, _ := os.ReadFile("/proc/self/maps")
	args = []string{binary, Command}
	for line := range strings.Lines(string(maps)) {
		words := strings.Fields(line)
		if len(words) < 6 || !strings.Contains(filepath.Base(words[5]), ".so") {
			continue
		}
		m := Mount{From: words[5], To: path.Join(libraries, filepath.Base(words[5]))}
		if slices.Contains(mounts, m) {
			continue
		}
		mounts = append(mounts, m)
		if strings.HasPrefix(path.Base(m.To), "ld-") {
			args = []string{m.To, "--library-path", libraries, binary, Command}
		}
	}
	return args, mounts
}
