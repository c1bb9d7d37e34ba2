package cell

import (
	"errors"
	"math"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// endOfFile is Ctrl-D.
const endOfFile = 4

// console is the standard input and output of a user's command.
type console struct {
	terminal bool
	// These are the cell's ends. A terminal has no stderr, and the other two are one file.
	stdin, stdout, stderr *os.File
	theirs                [3]*os.File
}

func openPipes(user *process.User) (*console, error) {
	c := new(console)
	var errs [3]error
	c.theirs[0], c.stdin, errs[0] = os.Pipe()
	c.stdout, c.theirs[1], errs[1] = os.Pipe()
	c.stderr, c.theirs[2], errs[2] = os.Pipe()
	return c.handTo(user, errors.Join(errs[:]...))
}

func openTerminal(size *apiv1.WindowSize, user *process.User) (*console, error) {
	blocking, terminal, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	c := &console{terminal: true, theirs: [3]*os.File{terminal, terminal, terminal}}
	// Package pty leaves its file in blocking mode, where no deadline works.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fd, true)
		c.stdin = os.NewFile(uintptr(fd), "pty")
		c.stdout = c.stdin
		c.resize(size)
	}
	return c.handTo(user, err)
}

func (c *console) handTo(user *process.User, err error) (*console, error) {
	for i := 0; i < len(c.theirs) && err == nil; i++ {
		err = user.Own(c.theirs[i])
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

func (c *console) closeTheirs() {
	for _, file := range c.theirs {
		_ = file.Close()
	}
}

func (c *console) close() {
	c.closeTheirs()
	for _, file := range []*os.File{c.stdin, c.stdout, c.stderr} {
		_ = file.Close()
	}
}
