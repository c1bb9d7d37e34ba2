package logs

import (
	"context"
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// followInterval gathers the writes of a talkative app into few rounds.
	followInterval = 20 * time.Millisecond
	// pollInterval applies when the kernel has no inotify watch to spare.
	pollInterval = 250 * time.Millisecond
)

// Follow hands over new lines, those of new logs too, until ctx ends or a callback fails. It calls idle
// whenever it has handed over all that there is.
func (r *Reader) Follow(ctx context.Context, each func(Line) error, idle func() error) error {
	r.watch = newWatch(r.dir)
	defer r.watch.close()
	for {
		if err := r.CatchUp(each); err != nil {
			return err
		}
		if err := idle(); err != nil {
			return err
		}
		if err := r.watch.await(ctx); err != nil {
			return err
		}
	}
}

// CatchUp hands over the lines that have been written until now and not been read.
func (r *Reader) CatchUp(each func(Line) error) error {
	if err := r.refresh(); err != nil {
		return err
	}
	return r.Read(each)
}

// watch knows which logs have not changed.
type watch struct {
	events *os.File // Nil when polling.
	fd     int
	dirs   map[int32]string
	quiet  map[string]bool
	buffer []byte
}

func newWatch(dir string) *watch {
	w := &watch{dirs: map[int32]string{}, quiet: map[string]bool{}, buffer: make([]byte, 16<<10)}
	var err error
	w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err == nil {
		w.events = os.NewFile(uintptr(w.fd), "inotify")
		w.changed(dir)
	}
	return w
}

func (w *watch) close() {
	if w.events != nil {
		_ = w.events.Close()
		w.events = nil
	}
}

// changed reports whether a folder may have changed since the last time that this was called for it.
func (w *watch) changed(dir string) bool {
	if w.events == nil {
		return true
	}
	quiet, known := w.quiet[dir]
	if !known {
		id, err := unix.InotifyAddWatch(w.fd, dir, unix.IN_CREATE|unix.IN_MODIFY)
		if err != nil {
			if ignoreNotExist(err) != nil {
				w.close()
			}
			return true
		}
		w.dirs[int32(id)] = dir
	}
	w.quiet[dir] = true
	return !quiet
}

// await returns when something may have changed.
func (w *watch) await(ctx context.Context) error {
	interval := followInterval
	if w.events == nil {
		interval = pollInterval
	}
	if !wait.For(ctx, interval) {
		return context.Cause(ctx)
	}
	events := w.events
	if events == nil {
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = events.SetReadDeadline(time.Now()) })()
	n, err := events.Read(w.buffer)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for data := w.buffer[:n]; len(data) >= unix.SizeofInotifyEvent; {
		id, mask := int32(binary.NativeEndian.Uint32(data)), binary.NativeEndian.Uint32(data[4:])
		data = data[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(data[12:]):]
		switch {
		case mask&unix.IN_Q_OVERFLOW != 0:
			clear(w.quiet)
		case mask&unix.IN_IGNORED != 0:
			delete(w.quiet, w.dirs[id])
			delete(w.dirs, id)
		default:
			w.quiet[w.dirs[id]] = false
		}
	}
	return err
}
