package accesslog

import (
	"io"
	"os"
	"syscall"
	"time"
)

// rotationCheckInterval is how soon a log notices that its file has been moved away.
const rotationCheckInterval = time.Second

// file appends to whatever has a path, so that rotating it takes no signal: SIGHUP is for upgrades.
type file struct {
	path      string
	open      *os.File
	lastCheck time.Time
	// torn says that a full disk has cut the last line short.
	torn bool
}

// OpenFile opens a file for a Log.
func OpenFile(path string) (io.WriteCloser, error) {
	f := &file{path: path, lastCheck: time.Now()}
	return f, f.reopen()
}

func (f *file) reopen() error {
	// Without O_NONBLOCK, a FIFO that nobody reads would hang the start.
	//nolint:gosec // A log shipper reads it through its group.
	next, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
	if err == nil {
		_ = f.open.Close()
		f.open = next
		f.torn = false
	}
	return err
}

func (f *file) Write(lines []byte) (int, error) {
	if time.Since(f.lastCheck) >= rotationCheckInterval {
		f.lastCheck = time.Now()
		named, _ := os.Stat(f.path)
		if held, err := f.open.Stat(); err != nil || !os.SameFile(named, held) {
			_ = f.reopen() // Until that works, the old file is better than none.
		}
	}
	if f.torn {
		if _, err := f.open.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := f.open.Write(lines)
	f.torn = n > 0 && lines[n-1] != '\n'
	return n, err
}

func (f *file) Close() error { return f.open.Close() }
