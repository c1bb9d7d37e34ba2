// Package probe runs TCP and HTTP health checks. It describes the same problem in the same words each time.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// ErrNoVerdict says that a check could not be made, which is no fault of the instance.
var ErrNoVerdict = errors.New("no verdict")

// Check is one health check of a port.
type Check struct {
	Address netip.AddrPort
	// Variable is the one from which the instance learns the port.
	Variable string
	// Inner is the port in a container that Address leads to, or zero.
	Inner int32
	// Path is what to GET. If it is empty, a connection is enough.
	Path string
	H2C  bool
	// LastStatus is the highest status that passes. The lowest is 200.
	LastStatus int
	Timeout    time.Duration

	// Hosts are what a GET may send as Host. The next is tried if the instance refuses one. With none it sends Address.
	Hosts []string
	// HTTPS makes a GET claim that its client came over TLS.
	HTTPS   bool
	Headers map[string]string
	// Follow says to follow redirects that lead to the same host, or to one of OwnHosts.
	Follow   bool
	OwnHosts []string
}

// Result is what a check found. The zero value is a pass.
type Result struct {
	Problem string
	// TimedOut says that there was no answer in time, as from an instance that is only busy.
	TimedOut bool
	// Host is the one of the check's Hosts that passed.
	Host string
}

// Timeout is the result of something that did not end in time.
func Timeout(what string, limit time.Duration) Result {
	return Result{Problem: fmt.Sprintf("%s took over %s", what, limit), TimedOut: true}
}

// Run makes the check. Its only error is ErrNoVerdict.
func (c Check) Run(parent context.Context) (Result, error) {
	ctx, cancel := context.WithTimeout(parent, c.Timeout)
	defer cancel()
	what := "GET " + c.Path
	ask := c.get
	if c.Path == "" {
		what = "connecting to " + c.Address.String()
		ask = c.connect
	}
	result, err := ask(ctx)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case parent.Err() != nil, errno == syscall.EMFILE, errno == syscall.ENFILE:
		return Result{}, ErrNoVerdict
	case result.Problem != "":
		result.Problem = what + " " + result.Problem
	case err == nil:
	case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		result = Timeout(what, c.Timeout)
	case errno == syscall.ECONNREFUSED && c.Inner != 0:
		result.Problem = fmt.Sprintf("nothing listens on 0.0.0.0:%d in its container", c.Inner)
	case errno == syscall.ECONNREFUSED:
		result.Problem = fmt.Sprintf("nothing listens on %s ($BELAY_IP:$%s)", c.Address, c.Variable)
	case isErrno && errno != syscall.ECONNRESET && errno != syscall.EPIPE:
		result.Problem = fmt.Sprintf("%s failed: %v", what, errno)
	default: // The error would name the probe's own port, which is new each time.
		result.Problem = what + " got no valid answer"
	}
	return result, nil
}

func (c Check) connect(ctx context.Context) (Result, error) {
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, c.Address)
	if err == nil {
		_ = conn.Close()
	}
	return Result{}, err
}
