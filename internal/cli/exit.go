package cli

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitTimeout = 3
	// exitSignal plus a signal's number is what a shell reports for a process that the signal ended.
	exitSignal = 128
)

// exitError ends the process with a code. Without a cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// Usagef makes an error about the command line, which exits 2.
func Usagef(format string, args ...any) error {
	return &exitError{code: exitUsage, cause: fmt.Errorf(format, args...)}
}

func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return Usagef("%w", err)
}

// withCode makes a failure of an error that has no code yet.
func withCode(err error) error {
	if _, coded := errors.AsType[*exitError](err); coded || err == nil {
		return err
	}
	return &exitError{code: exitFailure, cause: err}
}

// Quietly keeps an error's exit code, for a command that has reported the error in a way of its own.
func Quietly(err error) error { return &exitError{code: exitCode(withCode(err))} }

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	return exitUsage
}

// outputError describes a failure to write a result. A pipe that its reader has closed, as head does, gets no message.
func outputError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.EPIPE):
		return &exitError{code: exitSignal + int(syscall.SIGPIPE)}
	default:
		return fmt.Errorf("cannot write the output: %w", err)
	}
}

// Describe gives the text that Main prints for an error: in a person's words, and safe for a terminal.
// It may have several lines.
func Describe(err error) string {
	if err == nil {
		return ""
	}
	lines := strings.Split(strings.TrimRight(client.Explain(err), "\n"), "\n")
	return strings.Join(mapSlice(lines, screen.Visible), "\n")
}
