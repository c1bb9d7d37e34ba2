package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// sockets keeps listening sockets open, by flag, while listeners on them come and go. Meanwhile connections
// wait in the kernel. They are bare descriptors, since passing a listener's os.File to a process would make
// the socket blocking for everyone who has it.
type sockets struct {
	mu          sync.Mutex
	descriptors map[string]int
}

// openSockets comes before all else, so that a port that is taken is found before anything has changed.
func openSockets(ctx context.Context, o options) (*sockets, error) {
	s := &sockets{descriptors: map[string]int{}}
	for _, flag := range o.listenFlags() {
		listener, err := listen(ctx, flag.name, flag.value)
		if err == nil {
			err = errors.Join(s.keep(flag.name, listener.(*net.TCPListener)), listener.Close())
		}
		if err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// listen opens the listener of a flag, with an error that says what to do.
func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case err == nil:
		return listener, nil
	case errors.Is(err, unix.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen on %s: the address is already in use; "+
			"stop what has that port, or choose another with --%s", address, flag)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("cannot listen on %s: a port below 1024 needs root or CAP_NET_BIND_SERVICE; "+
			"choose another with --%s", address, flag)
	default:
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
}

func (s *sockets) keep(flag string, listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = s.add(flag, int(fd)) })
	return errors.Join(err, failure)
}

func (s *sockets) add(flag string, original int) error {
	fd, err := duplicate(original)
	if err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	s.descriptors[flag] = fd
	return nil
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// clone duplicates the descriptors, so that the copy can be closed by itself.
func (s *sockets) clone() (*sockets, error) {
	copied := &sockets{descriptors: map[string]int{}}
	for flag, fd := range s.descriptors {
		if err := copied.add(flag, fd); err != nil {
			copied.close()
			return nil, err
		}
	}
	return copied, nil
}

// listener returns a new listener for a flag, or nil if the flag was not given.
func (s *sockets) listener(flag string) (net.Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.descriptors == nil {
		return nil, net.ErrClosed
	}
	kept, ok := s.descriptors[flag]
	if !ok {
		return nil, nil
	}
	fd, err := duplicate(kept)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	file := os.NewFile(uintptr(fd), "--"+flag)
	defer file.Close()
	return net.FileListener(file)
}

func (s *sockets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fd := range s.descriptors {
		_ = unix.Close(fd)
	}
	s.descriptors = nil
}
