// Package support finds what a Linux machine lacks to run every kind of app, for a cell and for `belay doctor`
// where no cell runs. It is apart from vitals so that a router need not know containerd.
package support

import (
	"context"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/cgroup"
	"github.com/belay-run/belay/internal/cell/runner/container"
)

// Look tries a cgroup and asks containerd. Containers is nil if there are to be none.
func Look(ctx context.Context, containers *container.Runtime) *apiv1.Runners {
	r := &apiv1.Runners{ContainersOff: containers == nil}
	if err := cgroup.Check(); err != nil {
		r.CgroupProblem = err.Error()
	}
	r.MemoryController, _ = cgroup.Controller()
	if containers != nil {
		for _, missing := range containers.CheckAll(ctx) {
			r.ContainerLacks = append(r.ContainerLacks, &apiv1.Lack{Problem: missing.Error(), Mend: missing.Fix})
		}
	}
	return r
}
