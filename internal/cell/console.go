package cell

import (
	"bufio"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// endOfFile is Ctrl-D.
const endOfFile = 4

// console is the standard input and output of a command that runs beside an instance.
type console struct {
	terminal bool
	// These are the cell's ends. A terminal has no stderr, and the other two are one file.
	stdin, stdout, stderr *os.File
	// childEnds are the command's ends.
	childEnds [3]*os.File
}

func openPipes(user *process.User) (*console, error) {
	c := new(console)
	var errs [3]error
	c.childEnds[0], c.stdin, errs[0] = os.Pipe()
	c.stdout, c.childEnds[1], errs[1] = os.Pipe()
	c.stderr, c.childEnds[2], errs[2] = os.Pipe()
	return c.chown(user, errors.Join(errs[:]...))
}

func openTerminal(size *apiv1.WindowSize, user *process.User) (*console, error) {
	blocking, terminal, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	c := &console{terminal: true, childEnds: [3]*os.File{terminal, terminal, terminal}}
	// Package pty leaves its file in blocking mode, where no deadline works.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fd, true)
		c.stdin = os.NewFile(uintptr(fd), "pty")
		c.stdout = c.stdin
		c.resize(size)
	}
	return c.chown(user, err)
}

func (c *console) chown(user *process.User, err error) (*console, error) {
	for i := 0; i < len(c.childEnds) && err == nil; i++ {
		err = user.Chown(c.childEnds[i])
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *console) resize(size *apiv1.WindowSize) {
	if !c.terminal {
		return
	}
	if raw, err := c.stdin.SyscallConn(); err == nil {
		window := &unix.Winsize{
			Row: uint16(min(size.GetRows(), math.MaxUint16)),
			Col: uint16(min(size.GetColumns(), math.MaxUint16)),
		}
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, window) })
	}
}

func (c *console) closeChildEnds() { process.CloseAll(c.childEnds[:]...) }

func (c *console) close() {
	c.closeChildEnds()
	process.CloseAll(c.stdin, c.stdout, c.stderr)
}

// recorder keeps the start of a command's stdout, and the last lines of its stdout and stderr.
type recorder struct {
	*console
	readers sync.WaitGroup
	start   []byte

	mu   sync.Mutex
	last []logs.Line
}

// newRecorder gives the command an empty stdin.
func newRecorder(user *process.User) (*recorder, error) {
	c, err := openPipes(user)
	if err != nil {
		return nil, err
	}
	_ = c.stdin.Close()
	r := &recorder{console: c}
	r.readers.Go(func() { r.read(io.TeeReader(c.stdout, r)) })
	r.readers.Go(func() { r.read(c.stderr) })
	return r, nil
}

func (r *recorder) Write(data []byte) (int, error) {
	r.start = append(r.start, data[:min(len(data), maxStdout+1-len(r.start))]...)
	return len(data), nil
}

func (r *recorder) read(from io.Reader) {
	for lines, continued := bufio.NewReader(from), false; ; {
		text, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if !continued {
			r.mu.Lock()
			r.last = append(r.last[max(0, len(r.last)+1-maxOutputLines):], logs.Line{Text: slices.Clone(text)})
			r.mu.Unlock()
		}
		continued = more
	}
}

// finish returns the last lines of a command that has ended. It needs a timeout, since the command may have handed a
// pipe to another process.
func (r *recorder) finish(timeout time.Duration) []string {
	r.closeChildEnds()
	deadline := time.Now().Add(timeout)
	_ = r.stdout.SetReadDeadline(deadline)
	_ = r.stderr.SetReadDeadline(deadline)
	r.readers.Wait()
	r.close()
	return lastLines(r.last)
}
