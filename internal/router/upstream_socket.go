package router

import (
	"context"
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// socket is a connection to an instance.
type socket struct {
	*net.TCPConn
	raw syscall.RawConn
}

var dialer = net.Dialer{
	Timeout: dialTimeout,
	// Without this, a request sent to a machine that has vanished hangs for a quarter of an hour.
	Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT,
				int(unacknowledgedTimeout.Milliseconds()))
		})
	},
}

func (t *target) dial(ctx context.Context) (socket, error) {
	conn, err := dialer.DialContext(ctx, "tcp", t.pool.address)
	if err != nil {
		return socket{}, err
	}
	tcp := conn.(*net.TCPConn)
	raw, err := tcp.SyscallConn()
	if err != nil {
		_ = conn.Close()
		return socket{}, err
	}
	t.avoidUntil.Store(nil)
	return socket{tcp, raw}, nil
}

// probe asks the kernel whether the peer has closed, and whether bytes wait to be read. A goroutine
// that watched the socket could notice too late, and a POST sent meanwhile would be lost.
func (s socket) probe() (closed, unread bool) {
	var events int16
	err := s.raw.Control(func(fd uintptr) {
		fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN | unix.POLLRDHUP}}
		_, err := unix.Poll(fds[:], 0)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(fds[:], 0)
		}
		events = fds[0].Revents
		if err != nil {
			events = unix.POLLERR
		}
	})
	return err != nil || events&^unix.POLLIN != 0, events&unix.POLLIN != 0
}
