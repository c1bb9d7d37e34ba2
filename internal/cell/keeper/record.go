package keeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/cell/cgroup"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// Record is all that a keeper knows of an instance. Its times are those of process.Uptime.
type Record struct {
	Settings
	process.Root
	Boot    string        `json:"boot"`
	Started time.Duration `json:"started,omitzero"`
	// KillAt is set once it has been told to stop.
	KillAt time.Duration `json:"kill_at,omitzero"`
	// Killed says that some of its processes were still there at KillAt, and got SIGKILL.
	Killed bool `json:"killed,omitzero"`
	// Interrupted says that its end is no fault of its own, and why.
	Interrupted string `json:"interrupted,omitempty"`

	Group cgroup.Group `json:"group,omitzero"`
	// OOMKilled says that it was killed for reaching its memory limit.
	OOMKilled bool `json:"ran_out,omitzero"`

	// Ended says that all its processes have gone, and its output is in its log.
	Ended bool `json:"ended,omitzero"`
	// Exit is nil if it never ran, outlived the keeper that started it, or is a container's first process.
	Exit *process.Exit `json:"exit,omitempty"`
	// Failure is why it could not be spawned.
	Failure string `json:"failure,omitempty"`
}

// HasContainer reports whether it has a container.
func (r Record) HasContainer() bool { return r.Container.Init.PID != 0 }

// IsInit reports whether its process is that container's first.
func (r Record) IsInit() bool { return r.HasContainer() && r.Leader == r.Container.Init }

// Cgroup is the cgroup that the instance has to itself, or is zero.
func (r Record) Cgroup() cgroup.Group {
	if r.Group.Dir == "" && r.HasContainer() {
		if g, err := cgroup.OfProcess(r.Container.Init.PID); err == nil && strings.HasSuffix(g.Dir, r.Instance) {
			return g
		}
	}
	return r.Group
}

// save appends to a record's file. That gains a line at each of its few changes, and the last whole line counts.
// This is atomic, and unlike a rename it seldom needs room that a full disk lacks.
func (f folder) save(record Record, flags int) error {
	record.SecretEnv = nil
	record.Secrets = nil
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.record(record.Source), os.O_WRONLY|os.O_APPEND|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append([]byte("\n"), line...))
	return errors.Join(err, file.Close())
}

// load reads every record. One that a power cut left empty has only its name, and no boot.
func (f folder) load() ([]Record, error) {
	entries, err := os.ReadDir(f.records())
	if err != nil {
		return nil, err
	}
	var records []Record
	for _, entry := range entries {
		source, ok := logs.ParseName(entry.Name())
		if !ok {
			continue
		}
		data, err := os.ReadFile(f.record(source))
		if err != nil {
			return nil, err
		}
		var last Record
		last.Source = source
		for line := range bytes.Lines(data) {
			var record Record
			if json.Unmarshal(line, &record) == nil {
				last = record
			}
		}
		records = append(records, last)
	}
	return records, nil
}
