package program

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
)

// Folder is where the agent and one supervisor meet. Only the cell's user can enter it.
type Folder string

func (f Folder) plan() string     { return filepath.Join(string(f), "plan") }
func (f Folder) status() string   { return filepath.Join(string(f), "status") }
func (f Folder) wakePipe() string { return filepath.Join(string(f), "bell") }

// Plan is all that a supervisor is told. The binary that writes it is the one that reads it.
type Plan struct {
	Program *model.Program `json:"-"`
	// Task says that nobody asks whether it is ready, and that it may have a result.
	Task    bool
	Scratch string
	// Container, unless it is nil, is where the steps work. Those that name no user run as ImageUser.
	Container *process.Container
	ImageUser *process.User
	// Cache is the folder of the cell's downloads.
	Cache string
	// Env is the instance's environment, which holds its Variables too.
	Env       []string
	Variables map[string]string
	// Ports are by name. The main one has none.
	Ports map[string]netip.AddrPort
	// A StartTimeout of zero is none.
	StartTimeout, StopTimeout time.Duration
	// StopSignal is the Signal of each step's process.Stop.
	StopSignal syscall.Signal
}

type planFile struct {
	Plan
	Encoded []byte
}

// Prepare makes the folder, and returns the command that supervises the plan. binary is belay's.
func (f Folder) Prepare(plan Plan, binary string) (process.Command, error) {
	encoded, err := proto.Marshal(plan.Program)
	if err != nil {
		return process.Command{}, err
	}
	err = os.Mkdir(string(f), 0o700)
	if err == nil {
		err = errors.Join(jsonfile.Write(f.plan(), planFile{plan, encoded}), unix.Mkfifo(f.wakePipe(), 0o600))
	}
	setting := process.Setting{Dir: "/", Env: ownEnvironment()}
	return process.Command{Setting: setting, Path: binary, Args: []string{os.Args[0], Command, string(f)}}, err
}

// ownEnvironment has what transfers need of the cell's variables. It has no tokens, and nothing of the instance's.
func ownEnvironment() []string {
	env := process.InheritedEnv(
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "GOTRACEBACK", "GORACE", "GOCOVERDIR",
	)
	// Checks make garbage for ever, and by default 4 MB of it would pile up in each instance.
	return append(env, "GOMAXPROCS=1", "GOGC=25")
}

// takePlan removes the file, which may hold credentials.
func (f Folder) takePlan() (Plan, error) {
	file := planFile{Plan: Plan{Program: new(model.Program)}}
	if err := jsonfile.Read(f.plan(), &file); err != nil {
		return Plan{}, err
	}
	return file.Plan, errors.Join(proto.Unmarshal(file.Encoded, file.Program), os.Remove(f.plan()))
}

// Phase is how far a program has come. Any later agent may read it, so none changes its meaning.
type Phase string

// The phases. StartTimeout and NotLive last until Ended.
const (
	NotReady     Phase = "not_ready"
	Ready        Phase = "ready"
	StartTimeout Phase = "start_timeout"
	NotLive      Phase = "not_live"
	Ended        Phase = "ended"
)

// Status is what a supervisor has to say.
type Status struct {
	Phase  Phase  `json:"phase"`
	Reason string `json:"reason,omitempty"`
	// TimedOut says that it is not ready only because ready checks got no answer in time.
	TimedOut bool `json:"timed_out,omitzero"`
	// Started says that its checks have passed, so that only its ready checks can keep it from being ready.
	Started bool `json:"started,omitzero"`
	// Code is zero if it ended well, and then a task has its Result.
	Code   int    `json:"code,omitzero"`
	Result []byte `json:"result,omitempty"`
	// Killed says that it was told to stop, and that a step outlasted the stop timeout.
	Killed bool `json:"killed,omitzero"`
}

// Status reads the latest status. Until there is one, the program is being set up.
func (f Folder) Status() (Status, error) {
	var status Status
	err := jsonfile.Read(f.status(), &status)
	if errors.Is(err, os.ErrNotExist) {
		return Status{Phase: NotReady, Reason: "it is being set up"}, nil
	}
	return status, err
}

// saveStatus saves a status, and wakes the agent through a FIFO.
func (f Folder) saveStatus(status Status) error {
	if err := jsonfile.Write(f.status(), status); err != nil {
		return err
	}
	pipe, err := unix.Open(f.wakePipe(), unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, _ = unix.Write(pipe, []byte{0}) // If it is full, the agent will wake up anyway.
	return unix.Close(pipe)
}

// Watch calls each with the status, and again whenever that may have changed, until ctx ends.
func (f Folder) Watch(ctx context.Context, each func(Status)) {
	f.watch(ctx, each)
	// While that fails, as with no descriptor to spare, this polls.
	for wait.For(ctx, time.Second) {
		f.watch(ctx, each)
	}
}

// watch returns at the first failure. It reads the status once even if it cannot open the FIFO.
func (f Folder) watch(ctx context.Context, each func(Status)) {
	pipe, err := os.OpenFile(f.wakePipe(), os.O_RDWR|unix.O_NONBLOCK, 0)
	if err == nil {
		defer pipe.Close()
		defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	}
	for wakeups := make([]byte, 64); ; _, err = pipe.Read(wakeups) {
		status, unread := f.Status()
		if unread == nil {
			each(status)
		}
		if err != nil || unread != nil {
			return
		}
	}
}
