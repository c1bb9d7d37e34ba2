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

// loanTimeout bounds one request for a socket, on both sides.
const loanTimeout = 5 * time.Second

// lender shares listening sockets between a data folder's processes, so that an upgrade neither closes a port
// nor drops the connections that wait on it. Each has a Unix socket in one folder. A request is an address as
// text, and its answer one byte, with the descriptor if there is one. Other versions speak this too.
type lender struct {
	dir      *os.File
	name     string
	listener *net.UnixListener
	serving  sync.WaitGroup
}

const lenderSuffix = ".sock"

func openLender(dir, id string, find func(netip.AddrPort) *net.TCPListener) (_ *lender, err error) {
	l := &lender{name: id + lenderSuffix}
	err = os.MkdirAll(dir, 0o700)
	if err == nil {
		l.dir, err = os.Open(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("the router cannot use the data folder: %w", err)
	}
	// It gets its name once it listens, since one that refuses is taken for a dead process's.
	l.listener, err = net.ListenUnix("unixpacket", l.address(id))
	if err == nil {
		l.listener.SetUnlinkOnClose(false)
		err = os.Rename(l.address(id).Name, l.address(l.name).Name)
		if err != nil {
			_ = l.listener.Close()
		}
	}
	if err != nil {
		_ = l.dir.Close()
		return nil, fmt.Errorf("the router cannot make a socket in %s: %w", dir, err)
	}
	l.eachOther(func(*net.UnixConn) bool { return false }) // This removes those of the dead.
	l.serving.Go(func() {
		for {
			conn, err := l.listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				<-time.After(acceptPause)
				continue
			}
			l.serving.Go(func() { lend(conn, find) })
		}
	})
	return l, nil
}

// address goes through the open folder, since a socket's path has at most 107 bytes.
func (l *lender) address(name string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("/proc/self/fd/%d/%s", l.dir.Fd(), name)}
}

func lend(conn *net.UnixConn, find func(netip.AddrPort) *net.TCPListener) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(loanTimeout))
	text := make([]byte, 128)
	n, _ := conn.Read(text)
	address, err := netip.ParseAddrPort(string(text[:max(n, 0)]))
	if err != nil {
		return
	}
	// If any of this fails, the borrower sees the connection end.
	if listener := find(address); listener != nil {
		if raw, err := listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _, _ = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil) })
		}
	}
}

// borrow gives a listener on the socket that another process has at an address, or nil.
func (l *lender) borrow(address netip.AddrPort) (borrowed *net.TCPListener) {
	l.eachOther(func(conn *net.UnixConn) bool {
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
		borrowed, _ = listener.(*net.TCPListener)
		return borrowed != nil
	})
	return borrowed
}

// eachOther connects to the other processes until ask is content.
func (l *lender) eachOther(ask func(*net.UnixConn) bool) {
	entries, _ := os.ReadDir(l.dir.Name())
	for _, entry := range entries {
		if entry.Name() == l.name || !strings.HasSuffix(entry.Name(), lenderSuffix) {
			continue
		}
		conn, err := net.DialUnix("unixpacket", nil, l.address(entry.Name()))
		if err != nil {
			if errors.Is(err, syscall.ECONNREFUSED) {
				_ = os.Remove(filepath.Join(l.dir.Name(), entry.Name()))
			}
			continue
		}
		_ = conn.SetDeadline(time.Now().Add(loanTimeout))
		content := ask(conn)
		_ = conn.Close()
		if content {
			return
		}
	}
}

func (l *lender) close() {
	_ = os.Remove(filepath.Join(l.dir.Name(), l.name))
	_ = l.listener.Close()
	l.serving.Wait()
	_ = l.dir.Close()
}
