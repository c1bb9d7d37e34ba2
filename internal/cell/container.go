package cell

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/core/model"
)

// idleAllowance is added to the memory limit of a container that an idle process holds open.
const idleAllowance = 16 << 20

// lodging is the part of a note that only an instance in a container has.
type lodging struct {
	Hostname string           `json:"hostname"`
	IP       netip.Addr       `json:"ip,omitzero"`
	Ports    []container.Port `json:"ports,omitempty"`
	// Listens says that its spec names its port, so that by default it is ready when it accepts a connection.
	Listens bool `json:"listens,omitzero"`
}

func (n note) contained() bool { return n.Lodging.Hostname != "" }

// heldOpen reports whether its commands are started from outside a container whose first process is idle. A
// task's is, so that the keeper has its exit: containerd may forget that of a first process when it restarts.
func (n note) heldOpen() bool { return n.Program || n.Task }

func hostnameOf(app string, index int32, task bool) string {
	const longest = 63
	suffix := "-" + strconv.Itoa(int(index))
	if task {
		app, suffix = "task", ""
	}
	return strings.ReplaceAll(app[:min(len(app), longest-len(suffix))], "_", "-") + suffix
}

// contain makes an instance's container, and completes its launch. The caller calls launched once the keeper
// has the launch, or never will.
func (in *instance) contain(
	ctx context.Context, o order, s supplies, n *note, launch *keeper.Launch,
) (launched func(), err error) {
	a := in.agent
	in.contained, launched = true, func() {}
	spec, err := in.containerSpec(ctx, o, s, *n)
	if err != nil {
		return launched, err
	}
	if !n.heldOpen() {
		stdout, stderr, err := keeper.Pipes(string(a.folder), in.Instance)
		if err != nil {
			return launched, fmt.Errorf("cannot prepare it in the cell's folder: %w", err)
		}
		spec.Stdout, spec.Stderr = stdout.Name(), stderr.Name()
		launched = func() { _, _ = stdout.Close(), stderr.Close() }
	}
	made, err := a.containers.Create(ctx, spec)
	if err != nil {
		return launched, err
	}
	launch.Limits = spec.Limits
	launch.Container = keeper.Container{
		Init:       made.Init,
		StopSignal: s.image.Signal(),
	}
	if n.Member.StandIn {
		launch.Container.StopSignal = syscall.SIGTERM
	}
	if n.Program { // Its variables have the container's address.
		*n, err = in.describe(o, s, made.IP)
		if err != nil {
			return launched, err
		}
	}
	n.Setting.Box, n.Lodging.IP = &made.Box, made.IP
	if err := n.writeHosts(hostsFile(a.rosterFor(*n, o.roster), a.IP)); err != nil || !n.heldOpen() {
		return launched, err
	}
	if err := a.containers.Start(ctx, in.Instance); err != nil {
		return launched, err
	}
	if n.Program {
		return launched, a.supervise(launch, o, n)
	}
	args, err := invoke(o.spec, s.image.ImageConfig, n.words).taskArgs(o.spec.GetImage(), func(program string) bool {
		_, err := n.Setting.Command([]string{program})
		return err == nil
	})
	if err == nil {
		launch.Command, err = n.Setting.Command(args)
	}
	return launched, err
}

func (in *instance) containerSpec(ctx context.Context, o order, s supplies, n note) (_ container.Spec, err error) {
	a := in.agent
	home := a.folder.homeFor(in.Instance, n)
	spec := container.Spec{
		ID:       in.Instance,
		Image:    s.image,
		Hostname: n.Lodging.Hostname,
		Setting:  n.Setting,
		Ports:    n.Lodging.Ports,
		Limits:   o.spec.Resources().Limits,
		Labels: map[string]string{
			"belay/cell":  a.Name,
			"belay/app":   n.Variables["BELAY_APP"],
			"belay/index": n.Variables["BELAY_INDEX"],
		},
		Mounts:  []container.Mount{{From: string(home), To: string(inside)}},
		ShmSize: o.spec.GetImage().GetShmSize(),
	}
	folders := o.spec.ScratchFolders(model.ImageSettings{Volumes: s.image.Volumes}, n.Variables["BELAY_VOLUME"])
	scratch, err := scratchMounts(ctx, home, folders, s)
	if err != nil {
		return spec, err
	}
	spec.Mounts = append(spec.Mounts, scratch...)
	if n.isMember() {
		volume, path := a.folder.shelf().find(n.Member.Volume), n.Variables["BELAY_VOLUME"]
		spec.Mounts = append(spec.Mounts, container.Mount{
			From:     home.about(),
			To:       inside.about(),
			Writable: true,
		}, container.Mount{From: volume, To: path, Writable: true})
		if err := seed(volume, n.Setting.User,
			func(to string) (bool, error) { return s.image.CopyFolder(ctx, path, to) }); err != nil {
			return spec, fmt.Errorf("cannot give its volume the image's %s: %w", path, err)
		}
	}
	if !n.heldOpen() && !n.Member.StandIn {
		spec.Args, err = invoke(o.spec, s.image.ImageConfig, n.words).args()
		return spec, err
	}
	if n.Program {
		spec.MemoryLimit = o.spec.GetMemory()
	}
	spec.Env = []string{"GOMAXPROCS=1"}
	if spec.MemoryLimit != 0 {
		spec.MemoryLimit += idleAllowance
	}
	var libraries []container.Mount
	spec.Args, libraries = container.Idle(inside.binary())
	spec.Mounts = append(spec.Mounts, libraries...)
	return spec, a.binary.lend(home.binary())
}

// writeHosts gives a container's /etc/hosts its own name, and these lines.
func (n note) writeHosts(lines []byte) error {
	return container.WriteHosts(*n.Setting.Box,
		fmt.Appendf(lines[:len(lines):len(lines)], "::1 localhost\n%s %s\n", n.Lodging.IP, n.Lodging.Hostname))
}

// begin lets the first process of a container that the keeper has recorded run its command, unless it has.
func (in *instance) begin(ctx context.Context, record keeper.Record) {
	if !record.IsInit() || record.Ended || in.agent.containers == nil {
		return
	}
	err := in.agent.containers.Start(ctx, in.Instance)
	if err != nil && ctx.Err() == nil && record.Leader.Alive() && container.Waits(record.Leader) {
		in.unbegun.Store(new(err.Error()))
		record.Leader.KillInit()
	}
}

// collectExit adds to the record of a container's first process the exit that containerd has kept.
func (in *instance) collectExit(ctx context.Context, record keeper.Record) keeper.Record {
	if failure := in.unbegun.Load(); failure != nil {
		record.Failure = *failure
	}
	if !record.IsInit() || record.Failure != "" || record.Interrupted != "" || in.agent.containers == nil {
		return record
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // Its replacement matters more than its code.
	defer cancel()
	var err error
	record.Exit, err = in.agent.containers.Exit(ctx, in.Instance)
	if err != nil {
		record.Failure = "ended with an unknown exit code: " + err.Error()
	}
	return record
}

// resumeDNS has this agent relay the queries of the containers that an earlier one has made.
func (a *agent) resumeDNS() {
	if a.containers == nil {
		return
	}
	if err := a.containers.ResumeDNS(); err != nil {
		a.Log.Error("a container cannot reach the machine's name server; restart its instance", "error", err)
	}
}

// unpublish reports whether the ports of an instance that has ended are free for another.
func (in *instance) unpublish() bool {
	if !in.contained || in.agent.containers == nil {
		return true
	}
	err := in.agent.containers.Unpublish(context.Background(), in.Instance)
	if err != nil {
		in.log.Error("the ports of a container that has ended stay taken; trying again later", "error", err)
	}
	return err == nil
}

// removeContainer leaves what it cannot remove to the next sweep.
func (in *instance) removeContainer(ctx context.Context) {
	if !in.contained || in.agent.containers == nil {
		return
	}
	if err := in.agent.removeContainer(ctx, in.Instance); err != nil && ctx.Err() == nil {
		in.log.Warn("cannot remove a container; trying again later", "error", err)
	}
}

func (a *agent) removeContainer(ctx context.Context, id string) error {
	keeper.RemovePipes(string(a.folder), id)
	if err := a.containers.Unpublish(ctx, id); err != nil {
		return err
	}
	a.ports.release(id)
	return a.containers.Remove(ctx, id)
}

// blameMemory words the end of an instance that reached its memory limit.
func blameMemory(report *apiv1.InstanceReport, n note) {
	report.ExitCode = new(int32(128 + syscall.SIGKILL))
	report.Reason = "ran out of memory, and was killed; its memory_limit is " + model.FormatSize(n.Room.Limit)
	if n.Program { // Clients of the BBS API look for this wording.
		report.Reason = "Exited with status 137 (out of memory)"
	}
}
