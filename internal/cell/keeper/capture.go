package keeper

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/cell/logs"
	"github.com/belay-run/belay/internal/cell/runner/process"
)

// capture moves an instance's output from its two FIFOs to its log.
//
// The instance holds each FIFO open for reading too. So with no keeper it gets no SIGPIPE, and what it
// writes waits there for the next one. For a container's first process, containerd's shim does the same.
type capture struct {
	log   *logs.Log
	pipes []*os.File
	pumps sync.WaitGroup
	// viaShim says that a shim writes, which may do so after the exit, and then closes its ends.
	viaShim bool
}

type readBuffer [32 << 10]byte

var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

// makePipe creates a FIFO and returns the instance's end, which blocks.
func makePipe(path string, user *process.User) (*os.File, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	if err := user.Chown(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Pipes makes the FIFOs for an instance's output, in the cell's folder dir. The agent does that for a container's
// first process, and must hold them open until it has launched the instance.
func Pipes(dir, id string, user *process.User) (stdout, stderr *os.File, err error) {
	stdout, err = makePipe(folder(dir).pipe(id, false), user)
	if err != nil {
		return nil, nil, err
	}
	stderr, err = makePipe(folder(dir).pipe(id, true), user)
	if err != nil {
		return nil, nil, errors.Join(err, stdout.Close())
	}
	return stdout, stderr, nil
}

// RemovePipes is for a container that was never launched.
func RemovePipes(dir, id string) { folder(dir).removePipes(id) }

func (f folder) removePipes(id string) {
	_ = os.Remove(f.pipe(id, false))
	_ = os.Remove(f.pipe(id, true))
}

func (c *capture) open(dir folder, record Record) error {
	mode := os.O_RDWR
	c.viaShim = record.IsInit()
	if c.viaShim {
		mode = os.O_RDONLY
	}
	for _, stderr := range []bool{false, true} {
		pipe, err := os.OpenFile(dir.pipe(record.Instance, stderr), mode|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		c.pipes = append(c.pipes, pipe)
		c.pumps.Go(func() { c.pump(pipe, stderr) })
	}
	return nil
}

// pump holds a buffer only while there is something to read.
func (c *capture) pump(pipe *os.File, stderr bool) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	closed := false
	move := func(fd uintptr) bool {
		buffer := readBuffers.Get().(*readBuffer)
		defer readBuffers.Put(buffer)
		n, _ := unix.Read(int(fd), buffer[:])
		if n > 0 {
			c.log.Write(stderr, buffer[:n])
		}
		closed = n == 0
		return n > 0
	}
	for err == nil && !closed {
		err = raw.Read(func(fd uintptr) bool { return move(fd) || closed })
	}
	// Another process that was handed the pipe could write for ever, so this takes no more than a pipe can hold.
	const largestPipe = 1 << 20
	_ = raw.Control(func(fd uintptr) {
		for range largestPipe / len(readBuffer{}) {
			if !move(fd) {
				return
			}
		}
	})
}

// close takes what is left in the pipes, and ends the log.
func (c *capture) close() {
	latest := time.Now()
	if c.viaShim {
		latest = latest.Add(5 * time.Second)
	}
	for _, pipe := range c.pipes {
		_ = pipe.SetReadDeadline(latest)
	}
	c.pumps.Wait()
	process.CloseAll(c.pipes...)
	c.log.Close()
}
