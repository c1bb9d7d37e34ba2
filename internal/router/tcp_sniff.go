package router

import (
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/sys/unix"
)

// sniffBytes is the most of a client's first bytes that are looked at.
const sniffBytes = 2048

// methods are those by which HTTP/1 is known. CONNECT is left out, so that it reaches the app.
var methods = []string{
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY",
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT",
}

// sniffResult is what a client's first bytes show.
type sniffResult uint8

const (
	undecided sniffResult = iota
	speaksHTTP
	speaksOther
)

// detectProtocol requires a whole request line for HTTP/1, since other protocols have a GET too.
func detectProtocol(first string) sniffResult {
	method, rest, spaced := strings.Cut(first, " ")
	switch {
	case strings.HasPrefix(first, http2.ClientPreface):
		return speaksHTTP
	case couldStartWith(first, http2.ClientPreface),
		!spaced && slices.ContainsFunc(methods, func(known string) bool { return strings.HasPrefix(known, method) }):
		return undecided
	case !slices.Contains(methods, method):
		return speaksOther
	}

	uri, version, spaced := strings.Cut(rest, " ")
	hasControl := strings.ContainsFunc(uri, func(c rune) bool { return c < ' ' })
	switch {
	case hasControl, !couldStartWith(uri, "/") && !couldStartWith(uri, "http://"):
		return speaksOther
	case !spaced && len(first) >= sniffBytes, strings.HasPrefix(version, "HTTP/1."):
		return speaksHTTP
	case couldStartWith(version, "HTTP/1."):
		return undecided
	default:
		return speaksOther
	}
}

// couldStartWith reports whether text begins with a prefix, as far as it goes.
func couldStartWith(text, prefix string) bool {
	return strings.HasPrefix(text, prefix[:min(len(text), len(prefix))])
}

// sniff waits for a client's first bytes, and leaves them unread. It returns undecided if the read deadline
// passed in silence. A client that has begun like HTTP gets until the timeout to make that clear.
func sniff(conn *net.TCPConn, timeout time.Duration) sniffResult {
	verdict := undecided
	begun := false
	ended := peek(conn, make([]byte, sniffBytes), func(first []byte) bool {
		verdict = detectProtocol(string(first))
		if verdict == undecided && !begun {
			begun = true
			_ = conn.SetReadDeadline(time.Now().Add(timeout))
		}
		return verdict != undecided
	})
	if verdict == undecided && (ended || begun) {
		return speaksOther
	}
	return verdict
}

// peek calls enough with the unread bytes whenever more have come. It stops when enough returns true, the read deadline
// passes or the connection ends, and reports whether the connection ended.
func peek(conn syscall.Conn, into []byte, enough func([]byte) bool) (ended bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return true
	}
	_ = raw.Read(func(fd uintptr) bool {
		n, _, err := unix.Recvfrom(int(fd), into, unix.MSG_PEEK)
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		ended = n <= 0
		return ended || enough(into[:n])
	})
	return ended
}

// interruptRead ends a read that waits, and leaves the connection fit for the next. done is closed when that read has
// returned.
func interruptRead(conn net.Conn, done <-chan struct{}) {
	_ = conn.SetReadDeadline(time.Now())
	<-done
	_ = conn.SetReadDeadline(time.Time{})
}
