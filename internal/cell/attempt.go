package cell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
	"github.com/belay-run/belay/internal/core/model"
)

const (
	wasInterrupted = "was interrupted"
	maxStdout      = 8 << 10
	// maxBegun bounds the IDs that are remembered. Only a store that has gone back asks for an old one.
	maxBegun = 1000
)

// attemptNote is what the next agent needs to know of a member's attempts. Unlike the member's note, it stays
// until the server has stored the member's end.
type attemptNote struct {
	// Begun has the latest ID last.
	Begun []string `json:"begun"`
	// Running is the tag of the latest's processes, until they have gone.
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

// attempts runs a member's attempts, one at a time.
type attempts struct {
	*instance
	attemptNote
	// kill and ends are nil unless one runs.
	kill context.CancelFunc
	ends chan attemptEnd
	// secrets are those that the latest may print.
	secrets []*model.Secret
}

// recall takes up an earlier agent's attempts.
func (s *attempts) recall() {
	err := readJSON(s.agent.folder.attempts(s.Instance), &s.attemptNote)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log.Error("cannot read the note of a member's attempts", "error", err)
	}
	if s.Running != nil && len(s.Begun) > 0 {
		s.Running.Kill() // The keeper does this too, unless it died with that agent.
		s.settle(attemptEnd{ID: s.Begun[len(s.Begun)-1], Failure: wasInterrupted})
	}
}

func (s *attempts) save() (err error) {
	s.agent.withDisk(func() { err = writeJSON(s.agent.folder.attempts(s.Instance), s.attemptNote) })
	return err
}

// follow begins the attempt that is wanted, once any other has gone. It fails instead if there is an obstacle.
func (s *attempts) follow(ctx context.Context, o order, n note, obstacle error) {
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
	s.Begun, s.Running = append(s.Begun[max(0, len(s.Begun)+1-maxBegun):], id), &root
	if obstacle == nil {
		obstacle = s.save()
	}
	if obstacle != nil {
		s.settle(attemptEnd{ID: id, Failure: "could not begin: " + obstacle.Error()})
		return
	}
	ends := make(chan attemptEnd, 1)
	ctx, s.kill = context.WithCancel(ctx)
	s.ends, s.secrets = ends, secretsOf(o, n)
	go func() { ends <- s.agent.attempt(ctx, wanted, n, root) }()
}

// secretsOf includes the variables that have secrets in them, whose values may be older than the server's.
func secretsOf(o order, n note) (secrets []*model.Secret) {
	for name, value := range o.secrets {
		secrets = append(secrets, &model.Secret{Name: name, Value: value})
	}
	for _, variable := range n.Setting.Env {
		if name, value, _ := strings.Cut(variable, "="); n.hasSecret(variable) {
			secrets = append(secrets, &model.Secret{Name: name, Value: []byte(value)})
		}
	}
	return secrets
}

// settle takes in the end of an attempt.
func (s *attempts) settle(end attemptEnd) {
	if s.kill != nil {
		s.kill()
	}
	// A guard may refuse every few seconds for hours.
	if end.Failure != "" && (end.Failure != s.Last.Failure || !slices.Equal(end.Output, s.Last.Output)) {
		said := model.Redactor(s.secrets)(strings.Join(end.Output, "\n"))
		s.log.Warn("a member's hook or guard failed", "attempt", end.ID, "error", end.Failure, "output", said)
	}
	s.kill, s.ends, s.Running, s.Last = nil, nil, nil, end
	if err := s.save(); err != nil {
		s.log.Warn("cannot write the note of a member's attempts", "error", err)
	}
}

// stop returns once no attempt has a process.
func (s *attempts) stop() {
	if s.kill != nil {
		s.kill()
		s.settle(<-s.ends)
	}
}

// with returns a member's surroundings with more variables on top.
func (n note) with(env map[string]string) note {
	n.Setting.Env = slices.DeleteFunc(slices.Clone(n.Setting.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, replaced := env[name]
		return replaced
	})
	n.Variables = maps.Clone(n.Variables)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		n.Setting.Env, n.Variables[name] = append(n.Setting.Env, name+"="+env[name]), env[name]
	}
	return n
}

// attempt returns once all of an attempt's processes have gone.
func (a *agent) attempt(ctx context.Context, attempt *apiv1.Attempt, n note, root process.Root) attemptEnd {
	end := attemptEnd{ID: attempt.GetId()}
	command, err := n.with(attempt.GetEnv()).command(attempt.GetCommand())
	var con *console
	if err == nil {
		con, err = openPipes(n.Setting.User)
	}
	if err != nil {
		end.Failure = "could not begin: " + err.Error()
		return end
	}
	defer con.close()
	_ = con.stdin.Close()
	var said transcript
	var readers sync.WaitGroup
	readers.Go(func() { said.read(io.TeeReader(con.stdout, &said)) })
	readers.Go(func() { said.read(con.stderr) })

	timeout := attempt.GetTimeout().AsDuration()
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	exit, err := a.keeper.RunTagged(limited, command, con.theirs, root.Tag)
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
		root.Kill() // The keeper may not have answered for them.
	}

	// A process that is not the attempt's may have been handed a pipe.
	con.closeTheirs()
	latest := time.Now().Add(5 * time.Second)
	_, _ = con.stdout.SetReadDeadline(latest), con.stderr.SetReadDeadline(latest)
	readers.Wait()
	end.Stdout, end.Output = clip(string(said.start), maxStdout), excerpt(said.last)
	return end
}

// transcript keeps the start of what is written to it, and the last lines of what it reads.
type transcript struct {
	start []byte

	mu   sync.Mutex
	last []logs.Line
}

func (t *transcript) Write(data []byte) (int, error) {
	t.start = append(t.start, data[:min(len(data), maxStdout+1-len(t.start))]...)
	return len(data), nil
}

func (t *transcript) read(from io.Reader) {
	for lines, continued := bufio.NewReader(from), false; ; {
		text, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if !continued {
			t.mu.Lock()
			t.last = append(t.last[max(0, len(t.last)+1-maxOutputLines):], logs.Line{Text: slices.Clone(text)})
			t.mu.Unlock()
		}
		continued = more
	}
}
