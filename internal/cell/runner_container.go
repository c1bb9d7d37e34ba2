package cell

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/artifact/registry"
	"github.com/belay-run/belay/internal/cell/files"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/container"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/cell/volumes"
	"github.com/belay-run/belay/internal/core/model"
)

// pauseMemory is added to the memory limit of a container that an idle process holds open.
const pauseMemory = 16 << 20

// containerInfo is the part of a saved state that only an instance in a container has.
type containerInfo struct {
	Hostname string           `json:"hostname"`
	IP       netip.Addr       `json:"ip,omitzero"`
	Ports    []container.Port `json:"ports,omitempty"`
	// Listens says that its spec names its port, so that by default it is ready when it accepts a connection.
	Listens bool `json:"listens,omitzero"`
}

// containerRunner runs an instance in a container.
type containerRunner struct {
	commandRunner
	// exists says that there may be a container, and that the cell can reach containerd.
	exists bool
	// startFailure is why the container could not be started, or is nil.
	startFailure atomic.Pointer[error]

	// The rest is set only for a new instance.
	image *container.Image
	// user is the one of the image's users whom the command runs as, or is nil for root.
	user *process.User
	// hasPauseProcess says that the container's first process is idle, and that the keeper starts the command in it.
	// That is so for a task, since containerd may forget the exit of a first process when it restarts.
	hasPauseProcess bool
}

func (r *containerRunner) fetch(ctx context.Context, s *startup) error {
	if r.agent.containers == nil {
		return errNoContainers
	}
	image := r.agent.imageOf(s.spec)
	logins, err := registry.LoginsOf(image, s.secrets[image.GetPullSecret()])
	if err != nil {
		return err
	}
	access, err := registry.NewAccess(image.Pinned(), logins)
	if err != nil {
		return err
	}
	r.image, err = r.agent.containers.EnsureImage(ctx, access, func() {
		r.publish(&apiv1.InstanceReport{
			Condition: apiv1.Condition_CONDITION_NOT_READY,
			Reason:    "its cell is pulling the image",
		})
	})
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, r.image.Unpin)
	r.user, err = r.image.LookupUser(ctx, cmp.Or(s.spec.GetUser(), r.image.User))
	return err
}

// place does not set HOME. The container's runtime does, unless something else has.
func (r *containerRunner) place(s *startup) (err error) {
	state := &s.state
	r.hasPauseProcess = state.Task
	state.Setting.User = r.user
	state.Setting.Dir = path.Join("/", cmp.Or(s.spec.GetDir(), r.image.WorkingDir))
	state.StopSignal = s.stopSignal(r.image.Signal())
	state.Container = containerInfo{
		Hostname: hostnameOf(r.App, r.Index, state.Task),
		Ports:    containerPorts(s.spec, state.Reserved.Ports, imagePort(s.spec, r.image)),
		Listens:  s.spec.GetImage().GetPort() != 0,
	}
	state.useHealthcheck(s.spec, r.image.ImageConfig)
	s.home = r.agent.folder.closedHome(r.Instance)
	s.users = []*process.User{r.user}
	s.ownNetwork = true
	s.baseEnv = imageEnvironment(r.image.ImageConfig)
	if _, set := s.baseEnv["HOSTNAME"]; !set || !s.spec.HasV2Defaults() {
		s.baseEnv["HOSTNAME"] = state.Container.Hostname
	}

	seen := view{home: containerHome, ip: netip.IPv4Unspecified()}
	for _, port := range state.Container.Ports {
		seen.ports = append(seen.ports, port.Inner)
	}
	if s.assignment.GetMember() != nil {
		seen.volume, err = volumePath(s.spec, r.image.ImageConfig)
	}
	s.setVariables(r.agent.Name, seen)
	return err
}

func (r *containerRunner) placeProgram(s *startup) error {
	err := r.place(s)
	r.hasPauseProcess = true
	s.state.StopSignal = s.stopSignal(syscall.SIGTERM) // The image's signal is for the image's command.
	s.launch.MemoryLimit = s.spec.GetMemory()
	return err
}

// create is not cut short when the agent stops, so that it leaves no half-made container.
func (r *containerRunner) create(ctx context.Context, s *startup) error {
	ctx = context.WithoutCancel(ctx)
	a, state := r.agent, &s.state
	a.sweeping.RLock()
	defer a.sweeping.RUnlock()
	r.exists = true
	spec, err := r.containerSpec(ctx, s)
	if err != nil {
		return err
	}
	if !r.hasPauseProcess {
		stdout, stderr, err := keeper.Pipes(string(a.folder), r.Instance, nil)
		if err != nil {
			return fmt.Errorf("cannot prepare it in the cell's folder: %w", err)
		}
		spec.Stdout, spec.Stderr = stdout.Name(), stderr.Name()
		s.cleanups = append(s.cleanups, func() { process.CloseAll(stdout, stderr) })
	}
	created, err := a.containers.Create(ctx, spec)
	if err != nil {
		return err
	}
	s.launch.Limits = spec.Limits
	s.launch.Container = keeper.Container{Init: created.Init, StopSignal: r.image.Signal()}
	if state.Member.StandIn {
		s.launch.Container.StopSignal = syscall.SIGTERM
	}
	state.Setting.Container = &created.Container
	state.Container.IP = created.IP
	if err := r.setHosts(*state, files.Hosts(r.localRoster(s.roster), a.IP)); err != nil || !r.hasPauseProcess {
		return err
	}
	return a.containers.Start(ctx, r.Instance)
}

func (r *containerRunner) containerSpec(ctx context.Context, s *startup) (spec container.Spec, err error) {
	state := s.state
	spec = container.Spec{
		ID:       r.Instance,
		Image:    r.image,
		Hostname: state.Container.Hostname,
		Setting:  state.Setting,
		Ports:    state.Container.Ports,
		Limits:   s.launch.Limits,
		Labels: map[string]string{
			"belay/cell":  r.agent.Name,
			"belay/app":   state.Variables["BELAY_APP"],
			"belay/index": state.Variables["BELAY_INDEX"],
		},
		ShmSize: s.spec.GetImage().GetShmSize(),
	}
	spec.Mounts, err = r.mounts(ctx, s)
	if err != nil {
		return spec, err
	}
	if !r.hasPauseProcess && !state.Member.StandIn {
		spec.Args, err = invoke(s.spec, r.image.ImageConfig, state.args).args()
		return spec, err
	}
	spec.Env = []string{"GOMAXPROCS=1"}
	if spec.MemoryLimit != 0 {
		spec.MemoryLimit += pauseMemory
	}
	var libraries []container.Mount
	spec.Args, libraries = container.Idle(containerHome.binary())
	spec.Mounts = append(spec.Mounts, libraries...)
	return spec, r.agent.binary.Link(s.home.binary())
}

// mounts fills the container's scratch folders and seeds its volume, and returns all that the container mounts.
func (r *containerRunner) mounts(ctx context.Context, s *startup) ([]container.Mount, error) {
	mounts := []container.Mount{{From: string(s.home), To: string(containerHome)}}
	volumeInside := s.state.Variables["BELAY_VOLUME"]
	for i, folder := range s.spec.ScratchFolders(model.ImageSettings{Volumes: r.image.Volumes}, volumeInside) {
		dir := filepath.Join(s.home.scratch(), strconv.Itoa(i))
		if err := r.fillScratch(ctx, dir, folder); err != nil {
			return nil, fmt.Errorf("cannot make its scratch folder %s: %w", folder, err)
		}
		mounts = append(mounts, container.Mount{From: dir, To: folder, Writable: true})
	}
	if !s.state.isMember() {
		return mounts, nil
	}
	volume := r.agent.volumes.Path(s.state.Member.Volume, r.access(r.user))
	err := volumes.Seed(volume, r.user, func(to string) (bool, error) {
		return r.image.CopyFolder(ctx, volumeInside, to)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot give its volume the image's %s: %w", volumeInside, err)
	}
	return append(mounts,
		container.Mount{From: s.home.about(), To: containerHome.about(), Writable: true},
		container.Mount{From: volume, To: volumeInside, Writable: true},
	), nil
}

// fillScratch makes dir a copy of one of the image's folders. As with Docker's anonymous volumes, it exists even where
// the image has nothing, and is on a plain file system.
func (r *containerRunner) fillScratch(ctx context.Context, dir, folder string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	found, err := r.image.CopyFolder(ctx, folder, dir)
	if err == nil && !found {
		err = files.MakeDir(dir, 0o755)
	}
	if err != nil || r.user == nil {
		return err
	}
	return files.ChownTree(dir, r.user)
}

func (r *containerRunner) setCommand(s *startup) error {
	if !r.hasPauseProcess {
		return nil // The container's first process is the command.
	}
	state := s.state
	args, err := invoke(s.spec, r.image.ImageConfig, state.args).taskArgs(s.spec.GetImage(), func(program string) bool {
		_, err := state.Setting.Command([]string{program})
		return err == nil
	})
	if err == nil {
		s.launch.Command, err = state.Setting.Command(args)
	}
	return err
}

// start comes after the keeper's record, so that no code of the app runs before its marker is on the disk.
func (r *containerRunner) start(ctx context.Context, record keeper.Record) {
	if !record.IsInit() || record.Ended || !r.exists {
		return
	}
	// An adopted container has nearly always been started, and must not wait for containerd.
	if r.image == nil && !container.AwaitsStart(record.Leader) {
		return
	}
	err := r.agent.containers.Start(ctx, r.Instance)
	if err != nil && ctx.Err() == nil && record.Leader.Alive() && container.AwaitsStart(record.Leader) {
		r.startFailure.Store(&err)
		record.Leader.KillInit()
	}
}

func (*containerRunner) access(user *process.User) files.Access {
	return files.Access{User: user, Shared: true}
}

func (r *containerRunner) localRoster(roster *apiv1.Roster) *apiv1.Roster {
	if r.agent.containers == nil {
		return roster
	}
	roster = proto.CloneOf(roster)
	for _, peer := range slices.Concat(roster.GetPeers(), roster.GetCompanion().GetPeers()) {
		if ip, err := netip.ParseAddr(peer.GetIp()); err == nil {
			peer.Ip = r.agent.containers.AddressInside(ip).String()
		}
	}
	return roster
}

// setHosts writes the container's /etc/hosts, with its own name added.
func (*containerRunner) setHosts(state savedState, hosts []byte) error {
	content := fmt.Appendf(nil, "%s::1 localhost\n%s %s\n", hosts, state.Container.IP, state.Container.Hostname)
	return container.WriteHosts(*state.Setting.Container, content)
}

// reportExit asks containerd for the exit of a first process, which is not the keeper's child.
func (r *containerRunner) reportExit(ctx context.Context, record keeper.Record) *apiv1.InstanceReport {
	if err := r.startFailure.Load(); err != nil {
		record.Failure = (*err).Error()
	}
	if !record.IsInit() || record.Failure != "" || record.Interrupted != "" || !r.exists {
		return r.commandRunner.reportExit(ctx, record)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // Its replacement matters more than its code.
	defer cancel()
	var err error
	record.Exit, err = r.agent.containers.Exit(ctx, r.Instance)
	if err != nil {
		record.Failure = "ended with an unknown exit code: " + err.Error()
	}
	report := r.commandRunner.reportExit(ctx, record)
	// Linux does not deliver a signal to a first process that has no handler for it, so the keeper used SIGKILL.
	stoppedInTime := record.KillAt != 0 && !record.Killed
	if err == nil && stoppedInTime && record.Exit.Signal == int(syscall.SIGKILL) {
		report.Reason = "has no handler for its stop signal, so it was ended once it had no children"
	}
	return report
}

func (r *containerRunner) freePorts() bool {
	if !r.exists {
		return true
	}
	err := r.agent.containers.Unpublish(context.Background(), r.Instance)
	if err != nil {
		r.log.Error("the ports of a container that has ended stay taken; trying again later", "error", err)
	}
	return err == nil
}

// remove leaves what it cannot remove to the next sweep.
func (r *containerRunner) remove(ctx context.Context) {
	if !r.exists {
		return
	}
	if err := r.agent.removeContainer(ctx, r.Instance); err != nil && ctx.Err() == nil {
		r.log.Warn("cannot remove a container; trying again later", "error", err)
	}
}
