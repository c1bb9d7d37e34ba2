package daemon

import (
	"cmp"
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

// daemonHandle is the supervisor's handle on one daemon: the first, in its own process, or a child from a later binary.
type daemonHandle struct {
	channel controlChannel
	// process is nil for the first.
	process *os.Process
	// reports has room for all the reports of one start. When it is full, nobody is waiting, and more are dropped.
	reports chan message
	// done is closed when it has ended, and err then says why.
	done chan struct{}
	err  error
}

// newDaemonHandle calls wait, which returns when the daemon has ended.
func newDaemonHandle(conn net.Conn, process *os.Process, wait func() error) *daemonHandle {
	h := &daemonHandle{
		channel: controlChannel{conn},
		process: process,
		reports: make(chan message, 8),
		done:    make(chan struct{}),
	}
	go func() {
		defer close(h.done)
		defer conn.Close()
		var reported string
		var reading sync.WaitGroup
		reading.Go(func() {
			h.channel.receive(func(m message) {
				if m.Kind == msgFailed {
					reported = m.Error
				}
				select {
				case h.reports <- m:
				default:
				}
			})
		})
		h.err = wait()
		// What it wrote can still be read, and the reading ends even if it left the channel open in a child.
		if socket, ok := conn.(*net.UnixConn); ok {
			_ = socket.CloseRead()
		}
		reading.Wait()
		if reported != "" {
			h.err = errors.New(reported)
		}
	}()
	return h
}

// inProcess runs the first daemon.
func inProcess(serve func(controlChannel) error) *daemonHandle {
	ours, theirs := net.Pipe()
	return newDaemonHandle(ours, nil, func() error {
		defer theirs.Close()
		return serve(controlChannel{theirs})
	})
}

// spawn runs a binary with this process's own arguments, environment and streams.
func spawn(binary string, s *sockets) (*daemonHandle, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	conn, err := adoptConn(pair[0])
	if err != nil {
		return nil, err
	}
	words := []string{controlName}
	files := []uintptr{0, 1, 2, controlDescriptor: uintptr(pair[1])}
	for flag, fd := range s.descriptors {
		words = append(words, flag)
		files = append(files, uintptr(fd))
	}
	pid, err := syscall.ForkExec(binary, os.Args, &syscall.ProcAttr{
		Env:   append(os.Environ(), socketsVariable+"="+strings.Join(words, ",")),
		Files: files,
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("it cannot be run: %w", err), conn.Close())
	}
	process, _ := os.FindProcess(pid) // On Unix this never fails.
	return newDaemonHandle(conn, process, func() error {
		state, err := process.Wait()
		if err == nil && !state.Success() {
			err = fmt.Errorf("belay's process %d ended with %s", pid, state)
		}
		return err
	}), nil
}

func adoptConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), controlName)
	defer file.Close()
	return net.FileConn(file)
}

// supervised reports whether a supervisor has started this process, until inherit is called.
func supervised() bool { return os.Getenv(socketsVariable) != "" }

// inherit takes what spawn has passed, and keeps it from this process's own children.
func inherit() (controlChannel, *sockets, error) {
	words := strings.Split(os.Getenv(socketsVariable), ",")
	s := &sockets{descriptors: map[string]int{}}
	for i, flag := range words[1:] {
		s.descriptors[flag] = controlDescriptor + 1 + i
		unix.CloseOnExec(s.descriptors[flag])
	}
	conn, err := adoptConn(controlDescriptor)
	if err != nil {
		return controlChannel{}, nil, fmt.Errorf("%s is only for belay's own upgrades; unset it", socketsVariable)
	}
	return controlChannel{conn}, s, os.Unsetenv(socketsVariable)
}

// await returns the daemon's next report of one kind, or why it will not come.
func (h *daemonHandle) await(ctx context.Context, wanted messageKind) (message, error) {
	for {
		select {
		case m := <-h.reports:
			if m.Kind == wanted {
				return m, nil
			}
		case <-h.done:
			return message{}, cmp.Or(h.err, errors.New("it exited before it served"))
		case <-ctx.Done():
			return message{}, context.Cause(ctx)
		}
	}
}

func (h *daemonHandle) send(command messageKind) { h.channel.send(message{Kind: command}) }

func (h *daemonHandle) ended() bool {
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// binaryPath is the path by which this process was started, so that a link on the way to the binary may be
// pointed elsewhere. It must be called before the binary is replaced.
func binaryPath() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		found, _ := os.Stat(path)
		if running, err := os.Stat("/proc/self/exe"); err == nil && os.SameFile(found, running) {
			return filepath.Abs(path)
		}
	}
	return os.Executable()
}
