package cgroup

import (
	"os"
	"syscall"
)

// Enter has the children that this thread starts with these attributes begin in the group, until leave is called.
// The goroutine must be locked to its thread.
func (g Group) Enter(attributes *syscall.SysProcAttr) (leave func(), _ error) {
	if g.Dir == "" {
		return func() {}, nil
	}
	if g.V2 {
		dir, err := os.Open(g.Dir)
		if err != nil {
			return nil, err
		}
		attributes.UseCgroupFD = true
		attributes.CgroupFD = int(dir.Fd())
		return func() { _ = dir.Close() }, nil
	}
	// Version 1 has no such attribute, but lets a single thread move.
	const thisThread = "0"
	home, _, err := find("thread-self")
	if err != nil {
		return nil, err
	}
	back, err := os.OpenFile(home.file("tasks"), os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	if err := g.write("tasks", thisThread); err != nil {
		_ = back.Close()
		return nil, err
	}
	return func() {
		_, _ = back.WriteString(thisThread)
		_ = back.Close()
	}, nil
}
