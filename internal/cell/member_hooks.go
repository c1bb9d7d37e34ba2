package cell

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/jsonfile"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	wasInterrupted = "was interrupted"
	maxStdout      = 8 << 10
	// maxBegun bounds the IDs that are remembered. Only a store that has gone back asks for an old one.
	maxBegun = 1000
)

// hookState is what the next agent needs to know of a member's hook runs. Unlike the member's saved state, it stays
// until the server has stored the member's end.
type hookState struct {
	// Begun has the latest ID last.
	Begun []string `json:"begun"`
	// Running finds the processes of the latest run, until they have gone.
	Running *process.Root `json:"running,omitempty"`
	Last    hookResult    `json:"last,omitzero"`
}

type hookResult struct {
	ID      string   `json:"id"`
	Failure string   `json:"failure,omitempty"`
	Stdout  string   `json:"stdout,omitempty"`
	Output  []string `json:"output,omitempty"`
}

func (e hookResult) report() *apiv1.AttemptReport {
	if e.ID == "" {
		return nil
	}
	return &apiv1.AttemptReport{Id: e.ID, Failure: truncate(e.Failure, maxReason), Stdout: e.Stdout, Output: e.Output}
}

// hookRunner runs a member's hooks and guards, one at a time. The API calls each run an attempt.
type hookRunner struct {
	*instance
	hookState
	// kill and ends are nil unless one runs.
	kill context.CancelFunc
	ends chan hookResult
	// secrets are those that the latest may print.
	secrets []*model.Secret
}

// restore takes up the hook runs of an earlier agent.
func (h *hookRunner) restore() {
	err := jsonfile.Read(h.agent.folder.hookState(h.Instance), &h.hookState)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.log.Error("cannot read the state of a member's hooks", "error", err)
	}
	if h.Running != nil && len(h.Begun) > 0 {
		h.Running.Kill() // The keeper does this too, unless it died with that agent.
		h.recordEnd(hookResult{ID: h.Begun[len(h.Begun)-1], Failure: wasInterrupted})
	}
}

func (h *hookRunner) save() error {
	return h.agent.withDisk(func() error { return jsonfile.Write(h.agent.folder.hookState(h.Instance), h.hookState) })
}

// follow begins the hook run that the server wants, once any other has gone. With a blocker, that run fails at once.
func (h *hookRunner) follow(ctx context.Context, d desiredState, state savedState, blocker error) {
	wanted := d.assignment.GetMember().GetAttempt()
	id := wanted.GetId()
	switch {
	case h.kill != nil:
		if id != h.Begun[len(h.Begun)-1] {
			h.kill()
		}
		return
	case id == "" || id == h.Last.ID:
		return
	case slices.Contains(h.Begun, id):
		h.recordEnd(hookResult{ID: id, Failure: wasInterrupted})
		return
	}
	root := process.Root{Tag: process.NewTag()}
	h.Begun = append(h.Begun[max(0, len(h.Begun)+1-maxBegun):], id)
	h.Running = &root
	if blocker == nil {
		blocker = h.save()
	}
	if blocker != nil {
		h.recordEnd(hookResult{ID: id, Failure: "could not begin: " + blocker.Error()})
		return
	}
	ends := make(chan hookResult, 1)
	ctx, h.kill = context.WithCancel(ctx)
	h.ends = ends
	h.secrets = secretsOf(d.secrets, state)
	go func() { ends <- h.agent.runHook(ctx, wanted, state, root) }()
}

// recordEnd takes in the end of a hook run.
func (h *hookRunner) recordEnd(end hookResult) {
	if h.kill != nil {
		h.kill()
	}
	// A guard may refuse every few seconds for hours.
	if end.Failure != "" && (end.Failure != h.Last.Failure || !slices.Equal(end.Output, h.Last.Output)) {
		output := model.Redactor(h.secrets)(strings.Join(end.Output, "\n"))
		h.log.Warn("a member's hook or guard failed", "attempt", end.ID, "error", end.Failure, "output", output)
	}
	h.kill = nil
	h.ends = nil
	h.Running = nil
	h.Last = end
	if err := h.save(); err != nil {
		h.log.Warn("cannot save the state of a member's hooks", "error", err)
	}
}

// stop returns once no hook run has a process.
func (h *hookRunner) stop() {
	if h.kill != nil {
		h.kill()
		h.recordEnd(<-h.ends)
	}
}

// runHook returns once all of a hook run's processes have gone.
func (a *agent) runHook(ctx context.Context, attempt *apiv1.Attempt, state savedState, root process.Root) hookResult {
	end := hookResult{ID: attempt.GetId()}
	state.Setting.SetEnv(attempt.GetEnv())
	state.Variables = maps.Clone(state.Variables)
	maps.Copy(state.Variables, attempt.GetEnv())
	command, err := state.command(attempt.GetCommand())
	var output *recorder
	if err == nil {
		output, err = newRecorder(state.Setting.User)
	}
	if err != nil {
		end.Failure = "could not begin: " + err.Error()
		return end
	}

	timeout := attempt.GetTimeout().AsDuration()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	exit, err := a.keeper.Run(limited, keeper.Exec{Command: command, Tag: root.Tag}, output.childEnds)
	switch {
	case err == nil && exit.Code == 0:
	case err == nil:
		end.Failure = exit.String()
	case errors.Is(err, context.DeadlineExceeded):
		end.Failure = fmt.Sprintf("took over %s", timeout)
	case errors.Is(err, keeper.ErrLost) || ctx.Err() != nil:
		end.Failure = wasInterrupted
	default:
		end.Failure = "could not begin: " + err.Error()
	}
	if err != nil {
		root.Kill() // The keeper may have died before it killed them.
	}
	end.Output = output.finish(5 * time.Second)
	end.Stdout = truncate(string(output.start), maxStdout)
	return end
}
