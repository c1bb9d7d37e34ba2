package node

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// serve runs the node to its end. If it fails to boot, serve repeats why: a crash is shown with its last lines,
// and by then Erlang has buried the cause under reports of its own.
func serve(program string, args []string) error {
	reader, writer := io.Pipe()
	// With this variable the script becomes the node, and so is not between it and its signals. It then leaves
	// out the flag that keeps SIGINT from opening Erlang's menu.
	server := exec.Command(program, append([]string{"+B", "i"}, args...)...)
	server.Env = append(os.Environ(), "RUNNING_UNDER_SYSTEMD=true")
	server.Stdout, server.Stderr = writer, os.Stderr
	server.WaitDelay = time.Second
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed stdout must not take the node down.
	if err := server.Start(); err != nil {
		return fmt.Errorf("cannot run %s: %w", program, err)
	}
	found := make(chan []string)
	go func() { found <- bootFailure(io.TeeReader(reader, bestEffortWriter{os.Stdout})) }()
	ended := make(chan error)
	go func() { ended <- server.Wait() }()
	// Erlang drops a SIGTERM that comes early in its boot, and ignores one while it stops. So it is repeated.
	var again <-chan time.Time
	for pause := time.Second; ; {
		select {
		case <-signals:
			signals = nil
			again = time.After(0)
		case <-again:
			_ = server.Process.Signal(syscall.SIGTERM) // It may have just ended.
			again = time.After(pause)
			pause *= 2
		case err := <-ended:
			writer.Close()
			if lines := <-found; len(lines) > 0 {
				fmt.Printf("\nRabbitMQ did not boot. It said:\n%s\n", strings.Join(lines, "\n"))
			}
			return err
		}
	}
}

// bestEffortWriter drops what cannot be written, so that the node never waits on a log that has failed.
type bestEffortWriter struct{ io.Writer }

func (w bestEffortWriter) Write(p []byte) (int, error) {
	_, _ = w.Writer.Write(p)
	return len(p), nil
}

var errorLine = regexp.MustCompile(`^(\S+ \S+) \[error\] <[0-9.]+> (.*\S)`)

// bootFailure reads a node's log to its end. If the node failed to boot, it returns the last errors before
// the message that says so, and the start of that.
func bootFailure(log io.Reader) []string {
	const most = 8
	var before, message []string
	var failedAt string // All lines of one message have the same time.
	lines := bufio.NewReader(log)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			break
		}
		switch parts := errorLine.FindSubmatch(line); {
		case parts == nil || parts[2][0] == '=':
		case failedAt != "":
			if string(parts[1]) == failedAt && len(message) < most {
				message = append(message, string(parts[2]))
			}
		case string(parts[2]) == "BOOT FAILED":
			failedAt = string(parts[1])
		default:
			before = append(before[max(0, len(before)-most+1):], string(parts[2]))
		}
	}
	if failedAt == "" {
		return nil
	}
	return slices.Concat(before, message)
}
