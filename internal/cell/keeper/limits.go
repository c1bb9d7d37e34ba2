package keeper

import "github.com/belay-run/belay/internal/cell/cgroup"

// This file has what a keeper does for an instance that has a container or a memory limit.

// limit gives a new instance's container, or else the group that its command will start in, its memory limit.
func (j *job) limit() (err error) {
	r := &j.record
	switch {
	case !r.Limited():
	case r.Contained():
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
func (j *job) watchMemory(r Record) (ranOut func() bool) {
	stop, err := r.Group.WatchOOM(func() {
		if r.Contained() {
			r.Container.Init.KillInit()
		} else {
			r.Kill()
		}
	})
	if err != nil {
		j.keeper.log.Warn("cannot watch an instance's memory, so its limit may kill only one of its processes",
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
func (j *job) holdNetwork() {
	if j.record.Contained() {
		j.network, _ = j.record.Container.Init.OpenNetwork()
	}
}

func (j *job) letNetworkGo() {
	j.mu.Lock()
	defer j.mu.Unlock()
	_ = j.network.Close()
}

// dismantle ends an instance's container, or removes its cgroup. It needs mu.
func (j *job) dismantle() {
	if r := j.record; r.Contained() {
		r.Container.Init.KillInit()
	} else if err := r.Group.Remove(); err != nil {
		j.keeper.log.Warn("cannot remove an instance's cgroup", "instance", r.Instance, "error", err)
	}
}
