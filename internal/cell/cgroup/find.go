package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

var errNoController = errors.New("the kernel's memory controller is not mounted")

// Of finds the group of a process.
func Of(pid int) (Group, error) {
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
func locate(mounts, memberships string) (_ Group, top string, _ error) {
	path, v2 := "", true
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) == 3 && hasMemory(fields[1]) {
			path, v2 = fields[2], false
			break
		}
		if len(fields) == 3 && fields[0] == "0" {
			path = fields[2]
		}
	}
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(before), strings.Fields(after)
		if path == "" || len(place) < 5 || len(kind) < 3 || v2 && kind[0] != "cgroup2" ||
			!v2 && (kind[0] != "cgroup" || !hasMemory(kind[2])) {
			continue
		}
		// In a container, only a part of the hierarchy may be mounted.
		if below, err := filepath.Rel(place[3], path); err == nil && filepath.IsLocal(below) {
			return Group{Dir: filepath.Join(place[4], below), V2: v2}, place[4], nil
		}
	}
	return Group{}, "", errNoController
}

func hasMemory(list string) bool { return slices.Contains(strings.Split(list, ","), "memory") }
