package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/containerd/v2/core/remotes/docker"
	"github.com/docker/docker-credential-helpers/client"
	"github.com/docker/docker-credential-helpers/credentials"
)

const (
	helperTimeout   = 30 * time.Second
	maxHelperOutput = 64 << 10
)

// helperName has no slash, so a secret can choose only among the helpers on the daemon's PATH.
var helperName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// askHelper gets a registry's present login from one of Docker's credential helpers. That is zero if it has none.
func askHelper(ctx context.Context, name, host string) (Login, *Error) {
	if !helperName.MatchString(name) {
		return Login{}, refusal("the name of a credential helper may have only letters, digits, dots, " +
			"dashes and underscores; write one such as ecr-login")
	}
	limit := helperTimeout
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)*3/4) // The rest is for the next login.
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	program := "docker-credential-" + name
	run := new(helperRun)
	answer, err := client.Get(func(args ...string) client.Program {
		run.command = exec.CommandContext(ctx, program, args...)
		return run
	}, helperKey(host))
	_, failed := errors.AsType[*exec.ExitError](run.err)
	switch {
	case err == nil && answer.Username == "<token>":
		return Login{Password: answer.Secret}, nil
	case err == nil:
		return Login{answer.Username, answer.Secret}, nil
	case credentials.IsErrCredentialsNotFound(err):
		return Login{}, nil
	case errors.Is(run.err, exec.ErrNotFound):
		return Login{}, refusal("the credential helper %s is not in belay's PATH; install it on every server and cell",
			program)
	case run.stdout.overflowed || run.stderr.overflowed:
		return Login{}, failure("the credential helper %s printed more than %d bytes", program, maxHelperOutput)
	case ctx.Err() != nil:
		return Login{}, failure("the credential helper %s did not answer in time for %s", program, host)
	case failed:
		return Login{}, failure("the credential helper %s failed for %s: %.200q", program, host, run.errorMessage())
	case run.err != nil:
		return Login{}, failure("cannot run the credential helper %s: %v", program, run.err)
	}
	return Login{}, failure("the answer of the credential helper %s is not valid JSON", program)
}

// helperKey is the name under which `docker login` has a helper keep a registry's login.
func helperKey(host string) string {
	if usual, _ := docker.DefaultHost(host); usual != host {
		return fmt.Sprintf("https://index.%s/v1/", host)
	}
	return host
}

// helperRun bounds a helper in time and output, which the library's own runner does not.
type helperRun struct {
	command        *exec.Cmd
	stdout, stderr boundedBuffer
	err            error
}

func (h *helperRun) Input(in io.Reader) { h.command.Stdin = in }

func (h *helperRun) Output() ([]byte, error) {
	h.command.Stdout = &h.stdout
	h.command.Stderr = &h.stderr
	h.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // With no terminal, it cannot wait at a prompt.
	h.command.Cancel = func() error { return syscall.Kill(-h.command.Process.Pid, syscall.SIGKILL) }
	h.command.WaitDelay = time.Second
	h.err = h.command.Run()
	if errors.Is(h.err, exec.ErrWaitDelay) { // It has succeeded, and left an agent running.
		h.err = nil
	}
	return h.stdout.data, h.err
}

// errorMessage is what a helper that failed has to say. Anything that looks like a login is left out.
func (h *helperRun) errorMessage() string {
	for _, data := range [][]byte{h.stdout.data, h.stderr.data} {
		before, _, _ := bytes.Cut(data, []byte("{"))
		if text := strings.TrimSpace(string(before)); text != "" {
			return text
		}
	}
	return h.err.Error()
}

// boundedBuffer fails a write beyond maxHelperOutput, which closes the writer's pipe.
type boundedBuffer struct {
	data       []byte
	overflowed bool
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > maxHelperOutput {
		b.overflowed = true
		return 0, io.ErrShortWrite
	}
	b.data = append(b.data, data...)
	return len(data), nil
}
