package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/cgroups/v3"
	"github.com/moby/sys/mountinfo"
)

var errNoController = errors.New("the kernel's memory controller is not mounted")

// OfProcess finds the group of a process.
func OfProcess(pid int) (Group, error) {
	g, _, err := find(strconv.Itoa(pid))
	return g, err
}

// Controller reports whether the machine has the memory controller, and whether that is in version 2.
func Controller() (present, v2 bool) {
	g, top, err := find("self")
	g.Dir = top
	return err == nil && (!g.V2 || slices.Contains(g.words("cgroup.controllers"), "memory")), g.V2
}

func find(process string) (_ Group, top string, _ error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return Group{}, "", err
	}
	memberships, err := os.ReadFile("/proc/" + process + "/cgroup")
	if err != nil {
		return Group{}, "", err
	}
	return locate(string(mounts), string(memberships))
}

// locate works out a process's group, and where its hierarchy is mounted. A machine that has both versions
// has the controller in version 1 if it is listed there.
func locate(mounts, memberships string) (g Group, top string, _ error) {
	v1Paths, v2Path, err := cgroups.ParseCgroupFromReaderUnified(strings.NewReader(memberships))
	if err != nil {
		return Group{}, "", err
	}
	path, v1 := v1Paths["memory"]
	if !v1 {
		path = v2Path
	}
	_, err = mountinfo.GetMountsFromReader(strings.NewReader(mounts), func(mount *mountinfo.Info) (skip, stop bool) {
		hasController := mount.FSType == "cgroup2"
		if v1 {
			hasController = mount.FSType == "cgroup" && slices.Contains(strings.Split(mount.VFSOptions, ","), "memory")
		}
		// In a container, only a part of the hierarchy may be mounted.
		below, err := filepath.Rel(mount.Root, path)
		if !hasController || err != nil || !filepath.IsLocal(below) {
			return true, false
		}
		top = mount.Mountpoint
		g = Group{Dir: filepath.Join(top, below), V2: !v1}
		return false, true
	})
	if err == nil && top == "" {
		err = errNoController
	}
	return g, top, err
}
