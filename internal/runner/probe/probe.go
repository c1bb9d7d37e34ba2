// Package probe asks a port how it is, and words what it finds the same way each time.
//
// It imports no other package of belay.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// ErrNoVerdict says that a check could not be made, which is no fault of the instance.
var ErrNoVerdict = errors.New("no verdict")

// Check is one question to a port.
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
}

// Run returns the problem, which is empty for a pass, or ErrNoVerdict.
func (c Check) Run(parent context.Context) (problem string, _ error) {
	ctx, cancel := context.WithTimeout(parent, c.Timeout)
	defer cancel()
	what, ask := "GET "+c.Path, c.get
	if c.Path == "" {
		what, ask = "connecting to "+c.Address.String(), c.connect
	}
	problem, err := ask(ctx)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case parent.Err() != nil, errno == syscall.EMFILE, errno == syscall.ENFILE:
		return "", ErrNoVerdict
	case problem != "":
		return what + " " + problem, nil
	case err == nil:
		return "", nil
	case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Sprintf("%s took over %s", what, c.Timeout), nil
	case errno == syscall.ECONNREFUSED && c.Inner != 0:
		return fmt.Sprintf("nothing listens on 0.0.0.0:%d in its container", c.Inner), nil
	case errno == syscall.ECONNREFUSED:
		return fmt.Sprintf("nothing listens on %s ($BELAY_IP:$%s)", c.Address, c.Variable), nil
	case isErrno && errno != syscall.ECONNRESET && errno != syscall.EPIPE:
		return fmt.Sprintf("%s failed: %v", what, errno), nil
	default: // The error would name the probe's own port, which is new each time.
		return what + " got no valid answer", nil
	}
}

func (c Check) connect(ctx context.Context) (string, error) {
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, c.Address)
	if err == nil {
		_ = conn.Close()
	}
	return "", err
}

// get uses a connection of its own, so it follows no redirect and knows no proxy.
func (c Check) get(ctx context.Context) (string, error) {
	path := c.Path
	if path[0] != '/' {
		path = "/" + path
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Address.String()+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("User-Agent", "belay-probe")
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10, Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(c.H2C)
	transport.Protocols.SetHTTP1(!c.H2C)
	conn, err := transport.NewClientConn(ctx, "http", c.Address.String())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	response, err := conn.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	// Hanging up on a short answer would put a broken pipe in the app's log, but an endless one passes too.
	hangUp := time.AfterFunc(100*time.Millisecond, func() { _ = conn.Close() })
	defer hangUp.Stop()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	if response.StatusCode < 200 || response.StatusCode > c.LastStatus {
		return fmt.Sprintf("answered %d", response.StatusCode), nil
	}
	return "", nil
}
