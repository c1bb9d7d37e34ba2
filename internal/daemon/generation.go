package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// generation is an anchor's hold on one daemon: the first, in its own process, or a child from a later binary.
type generation struct {
	tie *tie
	// process is nil for the first.
	process *os.Process
	// news has room for all that a daemon says unasked. If it is full, nobody is waiting for more.
	news chan message
	// done is closed when it has ended, and err then says why.
	done chan struct{}
	err  error
}

// newGeneration calls wait, which returns when the daemon has ended.
func newGeneration(conn net.Conn, process *os.Process, wait func() error) *generation {
	g := &generation{tie: &tie{conn: conn}, process: process, news: make(chan message, 8), done: make(chan struct{})}
	go func() {
		defer close(g.done)
		defer conn.Close()
		var said string
		var reading sync.WaitGroup
		reading.Go(func() {
			g.tie.receive(func(m message) {
				if m.Step == stepFailed {
					said = m.Error
				}
				select {
				case g.news <- m:
				default:
				}
			})
		})
		g.err = wait()
		// What it wrote can still be read, and the reading ends even if it left the tie to a child.
		if socket, ok := conn.(*net.UnixConn); ok {
			_ = socket.CloseRead()
		}
		reading.Wait()
		if said != "" {
			g.err = errors.New(said)
		}
	}()
	return g
}

// inProcess runs the first daemon.
func inProcess(serve func(*tie) error) *generation {
	ours, theirs := net.Pipe()
	return newGeneration(ours, nil, func() error {
		defer theirs.Close()
		return serve(&tie{conn: theirs})
	})
}

// spawn runs a binary with this process's own arguments, environment and streams.
func spawn(binary string, s *sockets) (*generation, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	conn, err := adoptConn(pair[0])
	if err != nil {
		return nil, err
	}
	words, files := []string{tieWord}, []uintptr{0, 1, 2, tieDescriptor: uintptr(pair[1])}
	for flag, fd := range s.descriptors {
		words, files = append(words, flag), append(files, uintptr(fd))
	}
	pid, err := syscall.ForkExec(binary, os.Args, &syscall.ProcAttr{
		Env: append(os.Environ(), socketsVariable+"="+strings.Join(words, ",")), Files: files,
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("it cannot be run: %w", err), conn.Close())
	}
	process, _ := os.FindProcess(pid) // On Unix this never fails.
	return newGeneration(conn, process, func() error {
		state, err := process.Wait()
		if err == nil && !state.Success() {
			err = fmt.Errorf("belay's process %d ended with %s", pid, state)
		}
		return err
	}), nil
}

func adoptConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), tieWord)
	defer file.Close()
	return net.FileConn(file)
}

// anchored reports whether an anchor has started this process, until inherit is called.
func anchored() bool { return os.Getenv(socketsVariable) != "" }

// inherit takes what spawn has passed, and keeps it from this process's own children.
func inherit() (*tie, *sockets, error) {
	words := strings.Split(os.Getenv(socketsVariable), ",")
	s := &sockets{descriptors: map[string]int{}}
	for i, flag := range words[1:] {
		s.descriptors[flag] = tieDescriptor + 1 + i
		unix.CloseOnExec(s.descriptors[flag])
	}
	conn, err := adoptConn(tieDescriptor)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is only for belay's own upgrades; unset it", socketsVariable)
	}
	return &tie{conn: conn}, s, os.Unsetenv(socketsVariable)
}

// await returns the daemon's next news of a step, or why it will not come.
func (g *generation) await(ctx context.Context, wanted step) (message, error) {
	for {
		select {
		case m := <-g.news:
			if m.Step == wanted {
				return m, nil
			}
		case <-g.done:
			if g.err == nil {
				return message{}, errors.New("it exited before it served")
			}
			return message{}, g.err
		case <-ctx.Done():
			return message{}, context.Cause(ctx)
		}
	}
}

func (g *generation) order(s step) { g.tie.send(message{Step: s}) }

func (g *generation) ended() bool {
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}

// binaryPath is the path by which this process was started, so that a link on the way to the binary may be
// pointed elsewhere. It must be asked before the binary is replaced.
func binaryPath() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		found, _ := os.Stat(path)
		if running, err := os.Stat("/proc/self/exe"); err == nil && os.SameFile(found, running) {
			return filepath.Abs(path)
		}
	}
	return os.Executable()
}
