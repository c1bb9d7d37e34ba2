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

// attemptNote is what the next agent needs to know of a member's hook runs. Unlike the member's note, it stays
// until the server has stored the member's end.
type attemptNote struct {
	// Begun has the latest ID last.
	Begun []string `json:"begun"`
	// Running finds the processes of the latest run, until they have gone.
	Running *process.Root `json:"running,omitempty"`
	Last    attemptEnd    `json:"last,omitzero"`
}

type attemptEnd struct {
	ID      string   `json:"id"`
	Failure string   `json:"failure,omitempty"`
	Stdout  string   `json:"stdout,omitempty"`
	Output  []string `json:"output,omitempty"`
}

func (e attemptEnd) report() *apiv1.AttemptReport {
	if e.ID == "" {
		return nil
	}
	return &apiv1.AttemptReport{Id: e.ID, Failure: clip(e.Failure, maxReason), Stdout: e.Stdout, Output: e.Output}
}

// attempts runs a member's hooks and guards, one at a time. The API calls each run an attempt.
type attempts struct {
	*instance
	attemptNote
	// kill and ends are nil unless one runs.
	kill context.CancelFunc
	ends chan attemptEnd
	// secrets are those that the latest may print.
	secrets []*model.Secret
}

// recall takes up the hook runs of an earlier agent.
func (s *attempts) recall() {
	err := jsonfile.Read(s.agent.folder.attempts(s.Instance), &s.attemptNote)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Error("cannot read the note of a member's attempts", "error", err)
	}
	if s.Running != nil && len(s.Begun) > 0 {
		s.Running.Kill() // The keeper does this too, unless it died with that agent.
		s.settle(attemptEnd{ID: s.Begun[len(s.Begun)-1], Failure: wasInterrupted})
	}
}

func (s *attempts) save() error {
	return s.agent.withDisk(func() error { return jsonfile.Write(s.agent.folder.attempts(s.Instance), s.attemptNote) })
}

// follow begins the hook run that the server wants, once any other has gone. With a blocker, that run fails at once.
func (s *attempts) follow(ctx context.Context, o order, n note, blocker error) {
	wanted := o.assignment.GetMember().GetAttempt()
	id := wanted.GetId()
	switch {
	case s.kill != nil:
		if id != s.Begun[len(s.Begun)-1] {
			s.kill()
		}
		return
	case id == "" || id == s.Last.ID:
		return
	case slices.Contains(s.Begun, id):
		s.settle(attemptEnd{ID: id, Failure: wasInterrupted})
		return
	}
	root := process.Root{Tag: process.NewTag()}
	s.Begun = append(s.Begun[max(0, len(s.Begun)+1-maxBegun):], id)
	s.Running = &root
	if blocker == nil {
		blocker = s.save()
	}
	if blocker != nil {
		s.settle(attemptEnd{ID: id, Failure: "could not begin: " + blocker.Error()})
		return
	}
	ends := make(chan attemptEnd, 1)
	ctx, s.kill = context.WithCancel(ctx)
	s.ends = ends
	s.secrets = secretsOf(o.secrets, n)
	go func() { ends <- s.agent.attempt(ctx, wanted, n, root) }()
}

// settle takes in the end of a hook run.
func (s *attempts) settle(end attemptEnd) {
	if s.kill != nil {
		s.kill()
	}
	// A guard may refuse every few seconds for hours.
	if end.Failure != "" && (end.Failure != s.Last.Failure || !slices.Equal(end.Output, s.Last.Output)) {
		output := model.Redactor(s.secrets)(strings.Join(end.Output, "\n"))
		s.log.Warn("a member's hook or guard failed", "attempt", end.ID, "error", end.Failure, "output", output)
	}
	s.kill = nil
	s.ends = nil
	s.Running = nil
	s.Last = end
	if err := s.save(); err != nil {
		s.log.Warn("cannot write the note of a member's attempts", "error", err)
	}
}

// stop returns once no hook run has a process.
func (s *attempts) stop() {
	if s.kill != nil {
		s.kill()
		s.settle(<-s.ends)
	}
}

// attempt returns once all of a hook run's processes have gone.
func (a *agent) attempt(ctx context.Context, attempt *apiv1.Attempt, n note, root process.Root) attemptEnd {
	end := attemptEnd{ID: attempt.GetId()}
	n.Setting.SetEnv(attempt.GetEnv())
	n.Variables = maps.Clone(n.Variables)
	maps.Copy(n.Variables, attempt.GetEnv())
	command, err := n.command(attempt.GetCommand())
	var output *recorder
	if err == nil {
		output, err = newRecorder(n.Setting.User)
	}
	if err != nil {
		end.Failure = "could not begin: " + err.Error()
		return end
	}

	timeout := attempt.GetTimeout().AsDuration()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	exit, err := a.keeper.Run(limited, keeper.Exec{Command: command, Tag: root.Tag}, output.theirs)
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
	end.Stdout = clip(string(output.start), maxStdout)
	return end
}
