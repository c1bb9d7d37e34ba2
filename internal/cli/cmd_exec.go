package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
)

type execFlags struct{ interactive, tty bool }

func execCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "exec [flags] APP[/INDEX] -- CMD...",
		Short: "Run a command beside an instance",
		Long: `Run a command on an instance's cell, with its user, folder and environment, and
exit with the command's code. APP alone means APP/0.

Without -i, your stdin is not read and the command's is empty. Use -it for a shell:
every key then goes to the command, Ctrl-C too.`,
		Example: `  belay exec web/1 -- env
  belay exec -it web -- sh
  belay exec -i db -- ./import < rows.csv`,
		SuggestFor: []string{"ssh", "shell"},
		Args:       takesCommand(slotArg),
	}
	var f execFlags
	command.Flags().BoolVarP(&f.interactive, "interactive", "i", false, "pass stdin to the command")
	command.Flags().BoolVarP(&f.tty, "tty", "t", false, "run the command on a terminal of your window's size")
	return define(command, f.run, slotArg)
}

func (f *execFlags) run(ctx context.Context, s *session, args []string) error {
	app, index, err := parseSlot(args[0])
	if err != nil {
		return err
	}
	target := &apiv1.ExecTarget{
		App:     app,
		Index:   *cmp.Or(index, new(int32)),
		Command: &apiv1.ExecCommand{Args: args[1:]},
	}
	if f.tty {
		target.Command.Terminal = windowSize()
		target.Command.Term = cmp.Or(os.Getenv("TERM"), "xterm")
	}
	api, err := s.connect()
	if err != nil {
		return err
	}
	return execIn(ctx, api, target, f.interactive)
}

type execStream = connect.BidiStreamForClientSimple[apiv1.ExecRequest, apiv1.ExecResponse]

// execIn joins this process's own streams to a command. Its output is the only one that belay passes on raw.
func execIn(ctx context.Context, api rpc, target *apiv1.ExecTarget, interactive bool) error {
	tty := target.GetCommand().GetTerminal() != nil
	raw := tty && interactive && term.IsTerminal(syscall.Stdin)
	if raw {
		// Whatever would end the process must let it restore the terminal first.
		var stop func()
		ctx, stop = untilSignal(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
		defer stop()
		signal.Ignore(syscall.SIGPIPE)
	}
	ctx, cancel := context.WithCancel(ctx)
	var resizer sync.WaitGroup
	defer resizer.Wait()
	defer cancel()

	stream, err := api.Exec(ctx)
	if err != nil {
		return execError(ctx, err)
	}
	// HTTP/2 does not notice the context while it awaits more of the request. Closing that frees a sender too.
	context.AfterFunc(ctx, func() { _ = stream.CloseRequest() })
	err = stream.Send(&apiv1.ExecRequest{Message: &apiv1.ExecRequest_Start{Start: target}})
	if err != nil && !errors.Is(err, io.EOF) { // After EOF, Receive has the reason.
		return execError(ctx, err)
	}
	if raw {
		before, err := term.MakeRaw(syscall.Stdin)
		if err != nil {
			return fmt.Errorf("cannot take over the terminal: %w", err)
		}
		defer func() { _ = term.Restore(syscall.Stdin, before) }()
	}

	input := &execInput{stream: stream}
	if interactive {
		// A read of stdin cannot be cancelled, so this ends with stdin or with the process.
		go input.copyStdin()
	} else if !tty {
		input.closeStdin()
	}
	if tty {
		resizer.Go(func() { input.followWindow(ctx, target.GetCommand().GetTerminal()) })
	}
	// Nor can a write to stdout be cancelled, and a signal must not wait for one.
	relayed := make(chan error, 1)
	go func() { relayed <- relayOutput(ctx, stream) }()
	select {
	case err := <-relayed:
		return err
	case <-ctx.Done():
		return interrupted(ctx, "the command")
	}
}

func relayOutput(ctx context.Context, stream *execStream) error {
	for {
		response, err := stream.Receive()
		if err != nil {
			return execError(ctx, err)
		}
		switch message := response.GetOutput().GetMessage().(type) {
		case *apiv1.ExecOutput_Stdout:
			_, err = os.Stdout.Write(message.Stdout)
		case *apiv1.ExecOutput_Stderr:
			_, err = os.Stderr.Write(message.Stderr)
		case *apiv1.ExecOutput_ExitCode:
			if message.ExitCode == 0 {
				return nil
			}
			return &exitError{code: int(message.ExitCode)}
		}
		if err != nil {
			return outputError(err)
		}
	}
}

func execError(ctx context.Context, err error) error {
	const uncertain = "It is not known how the command ended."
	switch {
	case ctx.Err() != nil:
		return interrupted(ctx, "the command")
	case unreachable(err), connect.IsWireError(err):
		return withAdvice(err)
	case errors.Is(err, io.EOF):
		return advise(errStreamClosed, uncertain)
	case client.Transient(err):
		return advise(err, uncertain)
	default:
		return withAdvice(err)
	}
}

// execInput sends what a command gets after its start. It reports no errors: a stream that cannot send
// cannot receive either, and the receiver learns why.
type execInput struct {
	mu     sync.Mutex
	stream *execStream
}

func (in *execInput) send(input *apiv1.ExecInput) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.stream.Send(&apiv1.ExecRequest{Message: &apiv1.ExecRequest_Input{Input: input}}) == nil
}

func (in *execInput) closeStdin() {
	in.send(&apiv1.ExecInput{Message: &apiv1.ExecInput_CloseStdin{CloseStdin: true}})
}

func (in *execInput) copyStdin() {
	buffer := make([]byte, 32<<10)
	for {
		n, err := os.Stdin.Read(buffer)
		if n > 0 && !in.send(&apiv1.ExecInput{Message: &apiv1.ExecInput_Stdin{Stdin: buffer[:n]}}) {
			return
		}
		if err != nil {
			in.closeStdin()
			return
		}
	}
}

// followWindow keeps the command's terminal at the size of the user's.
func (in *execInput) followWindow(ctx context.Context, sent *apiv1.WindowSize) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		if size := windowSize(); size.GetRows() != sent.GetRows() || size.GetColumns() != sent.GetColumns() {
			in.send(&apiv1.ExecInput{Message: &apiv1.ExecInput_Resize{Resize: size}})
			sent = size
		}
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}

// windowSize is that of the user's terminal, or the customary one if there is none.
func windowSize() *apiv1.WindowSize {
	for _, fd := range []int{syscall.Stdout, syscall.Stdin, syscall.Stderr} {
		if columns, rows, err := term.GetSize(fd); err == nil && columns > 0 && rows > 0 {
			return &apiv1.WindowSize{Rows: uint32(rows), Columns: uint32(columns)}
		}
	}
	return &apiv1.WindowSize{Rows: 24, Columns: 80}
}
