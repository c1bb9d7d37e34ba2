package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Command is one run of the binary.
type Command struct {
	c              *Cluster
	args           []string
	process        *os.Process
	stdout, stderr transcript
	done           chan struct{}
	code           int
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// Run runs `belay ARGS` to its end, which must be a success.
func (c *Cluster) Run(args ...string) *Command {
	c.t.Helper()
	return c.Start(args...).Exits(0)
}

// Start begins `belay ARGS`, in the root of belay's source.
func (c *Cluster) Start(args ...string) *Command {
	c.t.Helper()
	config := ""
	if c.server != nil {
		config = c.server.Config
	}
	return c.start(config, args)
}

// Prepare returns `belay ARGS` with a client.yaml, for the caller to run. Any goroutine may use it.
func (c *Cluster) Prepare(config string, args ...string) *exec.Cmd {
	return c.prepare(nil, config, args)
}

// LogOnFailure runs some commands when the test ends, if it has failed, and logs what they print.
func (c *Cluster) LogOnFailure(commands ...[]string) {
	c.t.Cleanup(func() {
		if c.t.Failed() {
			for _, args := range commands {
				command := c.Start(args...)
				command.Wait()
				c.t.Log(command)
			}
		}
	})
}

func (c *Cluster) prepare(prefix []string, config string, args []string) *exec.Cmd {
	line := slices.Concat(prefix, []string{c.binary(args)}, args)
	run := exec.Command(line[0], line[1:]...)
	run.Dir = Root()
	run.Env = append(
		slices.DeleteFunc(os.Environ(), func(variable string) bool {
			// With systemd's variables, a daemon would take itself for a service.
			name, _, _ := strings.Cut(variable, "=")
			return strings.HasPrefix(name, "BELAY_") || name == "INVOCATION_ID" || name == "NOTIFY_SOCKET"
		}),
		"BELAY_CONFIG="+config,
		"XDG_STATE_HOME="+c.Dir,                    // A belay that the developer runs is never the default,
		"CONTAINERD_ADDRESS="+c.containerdSocket(), // nor the machine's own containerd.
		"GORACE=atexit_sleep_ms=0 log_path="+filepath.Join(c.Dir, "race"),
	)
	if !isolated() {
		// The machine's own firewall is not the tests' to change.
		run.Env = append(run.Env, "BELAY_ALLOW_FROM=0.0.0.0/0")
	}
	return run
}

func (c *Cluster) start(config string, args []string, prefix ...string) *Command {
	c.t.Helper()
	command := &Command{c: c, args: args, done: make(chan struct{})}
	run := c.prepare(prefix, config, args)
	run.Stdout, run.Stderr = &command.stdout, &command.stderr
	c.must(run.Start())
	command.process = run.Process
	c.commands = append(c.commands, command)
	go func() {
		defer close(command.done)
		_ = run.Wait() // The code says all.
		command.code = run.ProcessState.ExitCode()
	}()
	return command
}

// Stdout is what it has printed there so far.
func (m *Command) Stdout() string { return m.stdout.String() }

// Stderr is what it has printed there so far.
func (m *Command) Stderr() string { return m.stderr.String() }

// PID is its process's.
func (m *Command) PID() int { return m.process.Pid }

func (m *Command) String() string {
	return fmt.Sprintf("`belay %s` printed:\n%s%s", strings.Join(m.args, " "), m.Stdout(), m.Stderr())
}

// Running reports whether it has yet to exit.
func (m *Command) Running() bool {
	select {
	case <-m.done:
		return false
	default:
		return true
	}
}

// Wait returns its exit code, which is -1 if a signal killed it.
func (m *Command) Wait() int {
	m.c.t.Helper()
	select {
	case <-m.done:
	case <-time.After(m.c.Patience):
		m.c.t.Fatalf("still running after %s: %s", m.c.Patience, m)
	}
	return m.code
}

// Exits waits for it to end with a code.
func (m *Command) Exits(want int) *Command {
	m.c.t.Helper()
	if code := m.Wait(); code != want {
		m.c.t.Fatalf("exit code %d, want %d: %s", code, want, m)
	}
	return m
}

// Says waits until it has printed each text, on either stream.
func (m *Command) Says(texts ...string) *Command {
	m.c.t.Helper()
	for _, text := range texts {
		m.c.Await(func() error {
			m.c.t.Helper()
			running := m.Running()
			if strings.Contains(m.Stdout(), text) || strings.Contains(m.Stderr(), text) {
				return nil
			}
			err := fmt.Errorf("no %q: %s", text, m)
			if !running {
				m.c.t.Fatal(err)
			}
			return err
		})
	}
	return m
}

// Decode reads the JSON that a command has printed.
func Decode[T any](m *Command) T {
	m.c.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(m.Stdout()), &value); err != nil {
		m.c.t.Fatalf("%v: %s", err, m)
	}
	return value
}

// DecodeLines reads the whole lines that a command has printed so far, each of them JSON.
func DecodeLines[T any](m *Command) []T {
	m.c.t.Helper()
	var values []T
	text := m.Stdout()
	for line := range strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			m.c.t.Fatalf("%v in the line %q", err, line)
		}
		values = append(values, value)
	}
	return values
}
