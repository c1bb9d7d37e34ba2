package container

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/cgroup"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// Spec is what a container is made of.
type Spec struct {
	ID       string
	Image    *Image
	Labels   map[string]string
	Hostname string
	// Setting and Args are those of its first process.
	process.Setting
	Args []string
	// Stdout and Stderr are FIFOs that somebody holds open, or empty.
	Stdout, Stderr string
	Mounts         []Mount
	Ports          []Port
	model.Limits
	// ShmSize is that of /dev/shm, or zero for 64 MiB.
	ShmSize int64
}

// Mount shows one of the machine's files or folders in a container.
type Mount struct {
	From, To string
	Writable bool
}

// Port leads from the cell's address into a container.
type Port struct {
	Outer int32 `json:"hostPort"`
	Inner int32 `json:"containerPort"`
}

// options gives a container the rights that images are commonly built for, less raw sockets. It saves the
// capabilities and limits in bounds, for the processes that are started in the container later.
func (s Spec) options(bounds *specs.Process) []oci.SpecOpts {
	return []oci.SpecOpts{
		oci.WithoutRunMount, // Images keep folders of their own there.
		oci.WithNewPrivileges,
		oci.WithDroppedCapabilities([]string{"CAP_NET_RAW"}),
		oci.WithHostname(s.Hostname),
		// Rounded up, since 0 would be no limit.
		oci.WithDevShmSize((cmp.Or(s.ShmSize, model.DefaultShmSize) + 1023) / 1024),
		seccomp.WithDefaultProfile(),
		func(_ context.Context, _ oci.Client, _ *containers.Container, spec *oci.Spec) error {
			s.apply(spec)
			*bounds = *spec.Process
			spec.Process = s.OCISpec(*bounds, s.Args)
			return nil
		},
	}
}

func (s Spec) apply(spec *oci.Spec) {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // It fails only for a resource that does not exist.
	most := min(files.Max, 1<<20)                  // Some programs set memory aside for each.
	spec.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: most, Hard: most}}
	spec.Linux.Sysctl = map[string]string{
		"net.ipv4.ip_unprivileged_port_start":  "0",
		"net.ipv4.ping_group_range":            "0 2147483647",
		"net.ipv4.conf.default.route_localnet": "1",
	}

	// In version 1 a relative path is below containerd's own group, so that what bounds that bounds this too.
	// Version 2 has no such nesting below a group with processes.
	spec.Linux.CgroupsPath = "belay-" + s.ID
	if _, v2 := cgroup.Controller(); v2 {
		spec.Linux.CgroupsPath = path.Join("/belay", s.ID)
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.CgroupNamespace})
	}
	if s.MemoryLimit != 0 {
		spec.Linux.Resources.Memory = &specs.LinuxMemory{Limit: &s.MemoryLimit}
	}
	// Runtimes such as Java's size themselves by what they read there.
	spec.Mounts = append(spec.Mounts, specs.Mount{
		Destination: "/sys/fs/cgroup",
		Type:        "cgroup",
		Source:      "cgroup",
		Options:     []string{"ro", "nosuid", "noexec", "nodev"},
	})
	// A folder comes before those inside it, which it would hide.
	for _, m := range slices.SortedStableFunc(slices.Values(s.Mounts), func(a, b Mount) int {
		return cmp.Compare(a.To, b.To)
	}) {
		access := "ro"
		if m.Writable {
			access = "rw"
		}
		spec.Mounts = append(spec.Mounts, specs.Mount{
			Destination: m.To,
			Type:        "bind",
			Source:      m.From,
			Options:     []string{"rbind", "rprivate", access},
		})
	}
}
