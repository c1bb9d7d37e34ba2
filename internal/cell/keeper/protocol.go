package keeper

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

// protocolVersion rises when a keeper learns something that an agent may rely on.
//
// A keeper lives as long as its instances, through any number of upgrades and downgrades of the agent.
// So the messages, which are lines of JSON, only ever gain fields; both sides skip those that they do not
// know; and an agent asks for nothing beyond the version in the keeper's welcome. The types that they
// borrow from packages process, logs and model are bound by this too.
//
// The first release has version 2. Version 3 adds StopSignal, Killed and Secrets, and version 4 adds Policy.
const protocolVersion = 4

// A connection begins with one byte that says what it is for.
const (
	// forSession is the agent's connection: requests go in and events come out. A new one ends the last.
	forSession = 's'
	// forCommand comes with three file descriptors. An Exec follows, and outcomes come back. The command is killed
	// when the connection ends.
	forCommand = 'c'
)

// request has one field set, but a Stop may come with a Policy. Any request may be repeated. The only answer is the
// change in the records.
type request struct {
	Policy *policy `json:"policy,omitempty"`
	Start  *Launch `json:"start,omitempty"`
	Stop   string  `json:"stop,omitempty"`
	Forget string  `json:"forget,omitempty"`
	// Interrupt stops every instance.
	Interrupt bool `json:"interrupt,omitempty"`
}

// policy changes the stop timeout of an instance whose stop has not begun.
type policy struct {
	Instance    string        `json:"instance"`
	StopTimeout time.Duration `json:"stop_timeout"`
}

// Launch asks for an instance to be spawned, unless it ever was.
type Launch struct {
	Settings
	// Owner marks its log.
	Owner   string          `json:"owner,omitempty"`
	Command process.Command `json:"command"`
}

// Settings are the part of a launch that the keeper keeps in the instance's record.
type Settings struct {
	logs.Source
	StopTimeout time.Duration `json:"stop_timeout"`
	// StopSignal goes to the main process, and to the others as their parents exit. If it is zero, the main process's
	// whole group gets SIGTERM, or the Container's signal.
	StopSignal syscall.Signal `json:"stop_signal,omitzero"`
	// SecretEnv and Secrets are never saved. The keeper holds them in memory for the next agent.
	SecretEnv []string          `json:"unwritten,omitempty"`
	Secrets   map[string][]byte `json:"secrets,omitempty"`
	// Limits bound the container if there is one, and otherwise the command.
	model.Limits
	Container Container `json:"container,omitzero"`
}

// Container is one that has been made for an instance, and ends with it. If the launch has no command, the
// container's first process is the instance's, and writes to the instance's Pipes.
type Container struct {
	Init       process.Identity `json:"init"`
	StopSignal syscall.Signal   `json:"stop_signal"`
}

// event has the records that changed. The first of a session has a welcome, and all of them.
type event struct {
	Welcome *welcome `json:"welcome,omitempty"`
	Records []Record `json:"records,omitempty"`
}

type welcome struct {
	Version int              `json:"version"`
	Keeper  process.Identity `json:"keeper"`
	// Failure is why this keeper cannot work. It exits.
	Failure string `json:"failure,omitempty"`
}

// Exec asks for a command that is no instance: a probe, a hook or `belay exec`.
type Exec struct {
	Command process.Command `json:"command"`
	// Terminal makes its standard input its controlling terminal.
	Terminal bool `json:"terminal,omitempty"`
	// Tag lets the caller find its processes if both the agent and the keeper die. With none, the keeper picks one.
	Tag process.Tag `json:"tag,omitzero,string"`
}

// outcome is a Failure, or else Started and then an Exit.
type outcome struct {
	Failure string        `json:"failure,omitempty"`
	Started *process.Root `json:"started,omitempty"`
	Exit    *process.Exit `json:"exit,omitempty"`
}

// folder is a cell's folder, in which the keeper has two of its own.
type folder string

// LogDir is where the keeper of the cell's folder dir keeps the instances' output.
func LogDir(dir string) string { return filepath.Join(dir, "logs") }

func (f folder) home() string    { return filepath.Join(string(f), "keeper") }
func (f folder) lock() string    { return filepath.Join(f.home(), "lock") }
func (f folder) ownLog() string  { return filepath.Join(f.home(), "keeper.log") }
func (f folder) records() string { return filepath.Join(f.home(), "records") }
func (f folder) pipes() string   { return filepath.Join(f.home(), "pipes") }

func (f folder) record(of logs.Source) string { return filepath.Join(f.records(), of.Name()) }

func (f folder) pipe(id string, stderr bool) string {
	if stderr {
		return filepath.Join(f.pipes(), id+".err")
	}
	return filepath.Join(f.pipes(), id+".out")
}

// withSocket gives the socket a short address, since one of over 108 bytes is refused.
func withSocket[T any](f folder, use func(address string) (T, error)) (result T, _ error) {
	home, err := os.Open(f.home())
	if err != nil {
		return result, err
	}
	defer home.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/socket", home.Fd()))
}
