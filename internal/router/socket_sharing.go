package router

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// shareTimeout bounds one request for a socket, on both sides.
const shareTimeout = 5 * time.Second

// socketSharer shares listening sockets between a data folder's processes, so that an upgrade neither closes a port nor
// drops the connections that wait on it. Each process has a Unix socket in one folder.
//
// A request is an address as text. Its response is one byte, with the descriptor attached. Other versions of belay
// speak this protocol too, so it must not change.
type socketSharer struct {
	dir      *os.File
	name     string
	listener *net.UnixListener
	serving  sync.WaitGroup
}

const socketSuffix = ".sock"

func openSocketSharer(dir, id string, find func(netip.AddrPort) *net.TCPListener) (_ *socketSharer, err error) {
	s := &socketSharer{name: id + socketSuffix}
	err = os.MkdirAll(dir, 0o700)
	if err == nil {
		s.dir, err = os.Open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("the router cannot use the data folder: %w", err)
	}
	// It gets its name once it listens, since one that refuses is taken for a dead process's.
	s.listener, err = net.ListenUnix("unixpacket", s.address(id))
	if err == nil {
		s.listener.SetUnlinkOnClose(false)
		err = os.Rename(s.address(id).Name, s.address(s.name).Name)
		if err != nil {
			_ = s.listener.Close()
		}
	}
	if err != nil {
		_ = s.dir.Close()
		return nil, fmt.Errorf("the router cannot make a socket in %s: %w", dir, err)
	}
	s.eachPeer(func(*net.UnixConn) bool { return false }) // This removes dead processes' sockets.
	s.serving.Go(func() {
		for {
			conn, err := s.listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				<-time.After(acceptPause)
				continue
			}
			s.serving.Go(func() { sendSocket(conn, find) })
		}
	})
	return s, nil
}

// address goes through the open folder, since a socket's path has at most 107 bytes.
func (s *socketSharer) address(name string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("/proc/self/fd/%d/%s", s.dir.Fd(), name)}
}

func sendSocket(conn *net.UnixConn, find func(netip.AddrPort) *net.TCPListener) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(shareTimeout))
	text := make([]byte, 128)
	n, _ := conn.Read(text)
	address, err := netip.ParseAddrPort(string(text[:max(n, 0)]))
	if err != nil {
		return
	}
	// If any of this fails, the other process sees the connection end.
	if listener := find(address); listener != nil {
		if raw, err := listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _, _ = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil) })
		}
	}
}

// requestSocket returns a listener on the socket that another process has at an address, or nil.
func (s *socketSharer) requestSocket(address netip.AddrPort) (shared *net.TCPListener) {
	s.eachPeer(func(conn *net.UnixConn) bool {
		if _, err := conn.Write([]byte(address.String())); err != nil {
			return false
		}
		control := make([]byte, unix.CmsgSpace(4))
		_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
		if err != nil {
			return false
		}
		messages, err := unix.ParseSocketControlMessage(control[:n])
		if err != nil || len(messages) != 1 {
			return false
		}
		fds, err := unix.ParseUnixRights(&messages[0])
		if err != nil || len(fds) == 0 {
			return false
		}
		file := os.NewFile(uintptr(fds[0]), address.String())
		defer file.Close()
		listener, _ := net.FileListener(file)
		shared, _ = listener.(*net.TCPListener)
		return shared != nil
	})
	return shared
}

// eachPeer connects to the other processes until ask returns true.
func (s *socketSharer) eachPeer(ask func(*net.UnixConn) bool) {
	entries, _ := os.ReadDir(s.dir.Name())
	for _, entry := range entries {
		if entry.Name() == s.name || !strings.HasSuffix(entry.Name(), socketSuffix) {
			continue
		}
		conn, err := net.DialUnix("unixpacket", nil, s.address(entry.Name()))
		if err != nil {
			if errors.Is(err, syscall.ECONNREFUSED) {
				_ = os.Remove(filepath.Join(s.dir.Name(), entry.Name()))
			}
			continue
		}
		_ = conn.SetDeadline(time.Now().Add(shareTimeout))
		done := ask(conn)
		_ = conn.Close()
		if done {
			return
		}
	}
}

func (s *socketSharer) close() {
	_ = os.Remove(filepath.Join(s.dir.Name(), s.name))
	_ = s.listener.Close()
	s.serving.Wait()
	_ = s.dir.Close()
}
