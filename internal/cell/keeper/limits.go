package keeper

import "github.com/belay-run/belay/internal/cell/cgroup"

// This file has what a keeper does for an instance that has a container or a memory limit.

// limit gives a new instance's container, or else the group that its command will start in, its memory limit.
func (in *instance) limit() (err error) {
	r := &in.record
	switch {
	case !r.Limited():
	case r.HasContainer():
		r.Group, err = cgroup.OfProcess(r.Container.Init.PID)
		if err == nil {
			err = r.Group.Limit(r.MemoryLimit)
		}
	default:
		r.Group, err = cgroup.Create("belay-"+r.Instance, r.MemoryLimit)
	}
	return err
}

// watchMemory kills all of an instance's processes if it reaches its limit. The function that it returns ends the
// watch, and reports whether that happened.
func (in *instance) watchMemory(r Record) (oomKilled func() bool) {
	stop, err := r.Group.WatchOOM(func() {
		if r.HasContainer() {
			r.Container.Init.KillInit()
		} else {
			r.Kill()
		}
	})
	if err != nil {
		in.keeper.log.Warn("cannot watch an instance's memory, so its limit may kill only one of its processes",
			"instance", r.Instance, "error", err)
		stop = func() {}
	}
	return func() bool {
		stop()
		return r.Group.OOMKilled()
	}
}

// holdNetwork keeps a container's network after its exit, until the agent has unpublished its ports and has it
// forgotten. So its last answers still leave, and a new connection is refused rather than left to time out.
func (in *instance) holdNetwork() {
	if in.record.HasContainer() {
		in.network, _ = in.record.Container.Init.OpenNetwork()
	}
}

// tearDown ends an instance's container, or removes its cgroup. It needs mu.
func (in *instance) tearDown() {
	if r := in.record; r.HasContainer() {
		r.Container.Init.KillInit()
	} else if err := r.Group.Remove(); err != nil {
		in.keeper.log.Warn("cannot remove an instance's cgroup", "instance", r.Instance, "error", err)
	}
}
