package peers

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// makeCgroups adds a new cgroup for each mounted hierarchy. Nomad makes its own at what it takes for the root, and
// leaves them. With these mounted there, it touches nobody else's and all can be removed.
func makeCgroups(made map[string]string) error {
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line)
		point, kind, options := fields[1], fields[2], strings.Split(fields[3], ",")
		if kind != "cgroup" && kind != "cgroup2" {
			continue
		}
		// In version 2, a cgroup that has processes cannot give controllers to its children, so there it is the root.
		parent := filepath.Join(point, ownCgroup(string(memberships), options))
		cgroup, err := os.MkdirTemp(parent, "belay-bench")
		if err != nil {
			return err
		}
		made[point] = cgroup
		if slices.Contains(options, "cpuset") {
			if err := errors.Join(inherit(cgroup, "cpuset.cpus"), inherit(cgroup, "cpuset.mems")); err != nil {
				return err
			}
		}
	}
	return nil
}

// ownCgroup is this process's in the version 1 hierarchy that has these mount options, or else the root.
func ownCgroup(memberships string, options []string) string {
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if controller, _, _ := strings.Cut(fields[1], ","); slices.Contains(options, controller) {
			return fields[2]
		}
	}
	return "/"
}

func inherit(cgroup, setting string) error {
	value, err := os.ReadFile(filepath.Join(filepath.Dir(cgroup), setting))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(cgroup, setting), value, 0o600)
}

func removeCgroups(made map[string]string) error {
	var folders []string
	var failed error
	for _, cgroup := range made {
		failed = errors.Join(failed, filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, path)
			}
			return err
		}))
	}
	for _, folder := range slices.Backward(folders) {
		failed = errors.Join(failed, os.Remove(folder))
	}
	return failed
}
