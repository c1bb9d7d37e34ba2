// Package cgroup bounds the memory of a group of processes, on version 1 or 2 of the kernel's control groups,
// and tells when they have run out.
//
// It uses containerd/cgroups only to parse, and not its managers, cgroup1 and cgroup2. Those bring eBPF and systemd
// clients into the keeper too (1.4 MB of binary), and take five times as long to read a group's memory. Their
// Create fails where swap is not accounted, and in version 2 writes to every ancestor. They can only move a process
// that already runs, while Enter has it limited from its first instruction.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Group is a cgroup that has the memory controller. The zero Group is none.
type Group struct {
	Dir string `json:"dir"`
	V2  bool   `json:"v2,omitzero"`
}

// Create creates a group with a limit, as near to this process's own as the kernel allows, so that whatever
// bounds this process's surroundings bounds the group too.
func Create(name string, limit int64) (Group, error) {
	parent, err := findParent()
	if err != nil {
		return Group{}, err
	}
	g := Group{Dir: filepath.Join(parent.Dir, name), V2: parent.V2}
	if err := os.Mkdir(g.Dir, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return Group{}, err
	}
	if err := g.Limit(limit); err != nil {
		return Group{}, errors.Join(err, g.Remove())
	}
	return g, nil
}

// checks numbers the calls of Check, so that concurrent ones use different groups.
var checks atomic.Int64

// Check says why Create would fail.
func Check() error {
	g, err := Create(fmt.Sprintf("belay-check-%d-%d", os.Getpid(), checks.Add(1)), 1<<30)
	if err != nil {
		return err
	}
	return g.Remove()
}

// findParent finds the group to create others in. In version 2, a group that has processes can have no children with a
// controller.
func findParent() (Group, error) {
	own, top, err := find("thread-self")
	if err != nil || !own.V2 {
		return own, err
	}
	return findParentV2(own, top)
}

func findParentV2(own Group, top string) (Group, error) {
	g, err := nearestWithMemory(own, top)
	if err != nil && own.Dir != top {
		// systemd leaves it to a service to turn on what was delegated to it. The kernel refuses if the group is
		// another user's, lacks the controller or has processes. Those are not moved out, since systemd could
		// then start no new one there while the instances of the last are running.
		parent := Group{Dir: filepath.Dir(own.Dir), V2: true}
		if parent.write("cgroup.subtree_control", "+memory") == nil {
			return parent, nil
		}
	}
	return g, err
}

func nearestWithMemory(own Group, top string) (Group, error) {
	for g := own; ; g.Dir = filepath.Dir(g.Dir) {
		if slices.Contains(g.words("cgroup.subtree_control"), "memory") {
			// A process can be moved only by someone who may write to this file of the common ancestor.
			if err := unix.Access(g.file("cgroup.procs"), unix.W_OK); err != nil {
				return Group{}, fmt.Errorf("this user may not use %s", g.Dir)
			}
			return g, nil
		}
		if g.Dir == top {
			return Group{}, fmt.Errorf("no cgroup from %s up gives its children the memory controller", own.Dir)
		}
	}
}

// Limit has the group's processes killed above this many bytes, rather than swapped out.
func (g Group) Limit(bytes int64) error {
	size := strconv.FormatInt(bytes, 10)
	if g.V2 {
		return errors.Join(g.write("memory.max", size), g.writeIfExists("memory.swap.max", "0"),
			g.writeIfExists("memory.oom.group", "1"))
	}
	return errors.Join(g.write("memory.limit_in_bytes", size), g.writeIfExists("memory.memsw.limit_in_bytes", size),
		g.writeIfExists("memory.swappiness", "0"))
}

// Remove removes a group that has no process, if there is one.
func (g Group) Remove() error {
	if g.Dir == "" {
		return nil
	}
	if err := os.Remove(g.Dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (g Group) file(name string) string { return filepath.Join(g.Dir, name) }

func (g Group) words(name string) []string {
	if g.Dir == "" {
		return nil
	}
	text, _ := os.ReadFile(g.file(name))
	return strings.Fields(string(text))
}

// counter reads one value from a file of names and numbers. It is zero if there is none.
func (g Group) counter(file, name string) (value int64) {
	words := g.words(file)
	if at := slices.Index(words, name); at >= 0 && at+1 < len(words) {
		value, _ = strconv.ParseInt(words[at+1], 10, 64)
	}
	return value
}

func (g Group) write(name, value string) error {
	file, err := os.OpenFile(g.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

func (g Group) writeIfExists(name, value string) error {
	if err := g.write(name, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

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
