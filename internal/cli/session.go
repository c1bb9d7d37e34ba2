package cli

import (
	"context"
	"fmt"
	"io"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay-run/belay/internal/cli/screen"
	"github.com/belay-run/belay/internal/client"
)

// session is one run of a command: its command line, where it prints, and the server that it calls.
type session struct {
	// command is nil for completions and for Apply.
	command   *cobra.Command
	out, errs *screen.Printer
	// json and detach are the flags -o json and --detach, where the command has them.
	json, detach bool

	// These are set by the first call, so that a wrong command line is reported even without a server.
	config client.Config
	client *client.Client
	// reachedServer says that a server has answered. Only then is it worth waiting through an outage.
	reachedServer bool
	// history identifies the store's history that the last answer belongs to.
	history string
}

func newSession(stdout, stderr io.Writer) *session {
	return &session{out: screen.NewPrinter(stdout), errs: screen.NewPrinter(stderr)}
}

// action is the body of a command.
type action func(ctx context.Context, s *session, args []string) error

// define gives a command its body. It checks and completes the wanted arguments, unless the command has its own way.
func define(command *cobra.Command, run action, wanted ...argument) *cobra.Command {
	if command.Args == nil {
		command.Args = takes(wanted...)
	}
	if command.ValidArgsFunction == nil {
		command.ValidArgsFunction = completeArgs(wanted)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		s := newSession(command.OutOrStdout(), command.ErrOrStderr())
		defer s.close()
		s.command = command
		if output := command.Flag("output"); output != nil {
			s.json = output.Value.String() == "json"
		}
		if err := run(command.Context(), s, args); err != nil {
			return err
		}
		return outputError(s.out.Err())
	}
	return command
}

// defineWithJSON is define for a command that has -o.
func defineWithJSON(command *cobra.Command, run action, wanted ...argument) *cobra.Command {
	addChoice(command, "output", "o", "text", "print the result as text or json", "text", "json")
	return define(command, run, wanted...)
}

// defineWaiting is define for a command that waits for what it starts. It has -o, --detach and --timeout.
func defineWaiting(command *cobra.Command, run action, wanted ...argument) *cobra.Command {
	detach := command.Flags().BoolP("detach", "d", false, "return once the change is stored")
	timeout := command.Flags().Duration("timeout", 0,
		"stop waiting after this `TIME`, such as 5m, and exit 3; the operation goes on")
	return defineWithJSON(command, func(ctx context.Context, s *session, args []string) error {
		if *timeout < 0 {
			return Usagef("--timeout %s is negative; give a time such as 90s", *timeout)
		}
		s.detach = *detach
		ctx, stop := untilSignal(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		ctx, cancel := untilTimeout(ctx, *timeout)
		defer cancel()
		return run(ctx, s, args)
	}, wanted...)
}

// hasFlag reports whether the user typed a flag, even with an empty value.
func (s *session) hasFlag(name string) bool { return s.command.Flags().Changed(name) }

func (s *session) close() {
	if s.client != nil {
		s.client.Close()
	}
}

// progress is where messages for people go. It is stderr if stdout holds JSON.
func (s *session) progress() *screen.Printer {
	if s.json {
		return s.errs
	}
	return s.out
}

// reportf prints a line of progress about the named app, cell or slot.
func (s *session) reportf(name, format string, args ...any) {
	s.progress().Print(labeled(name, plainf(format, args...)))
}

func (s *session) warn(texts ...string) {
	for _, text := range texts {
		s.errs.Print(screen.Line{screen.Yellow.Text("belay: "), plain(text)})
	}
}

func (s *session) warnf(format string, args ...any) { s.warn(fmt.Sprintf(format, args...)) }

// notef prints something on stderr that needs no attention.
func (s *session) notef(format string, args ...any) {
	s.errs.Print(screen.Line{screen.Dim.Textf("belay: "+format, args...)})
}
