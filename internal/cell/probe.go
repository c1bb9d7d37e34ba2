package cell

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

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/runner/keeper"
)

// errNoVerdict says that a check could not be made, which is no fault of the instance.
var errNoVerdict = errors.New("no verdict")

// check makes one check. A problem is worded the same each time, and is empty for a pass.
func (a *agent) check(parent context.Context, probe *model.Probe, n note) (problem string, _ error) {
	timeout := probe.GetTimeout().AsDuration()
	ctx, cancel := context.WithTimeout(parent, timeout)
	defer cancel()
	var what string
	var err error
	switch check := probe.GetCheck().(type) {
	case *model.Probe_Http:
		what = "GET " + check.Http
		problem, err = checkHTTP(ctx, check.Http, n)
	case *model.Probe_Command:
		what = "the probe's command"
		problem, err = a.checkCommand(ctx, check.Command, n)
	default:
		what = "connecting to " + n.Address.String()
		err = checkTCP(ctx, n)
	}
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case parent.Err() != nil, errors.Is(err, keeper.ErrLost), errno == syscall.EMFILE, errno == syscall.ENFILE:
		return "", errNoVerdict
	case problem != "":
		return what + " " + problem, nil
	case err == nil:
		return "", nil
	case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Sprintf("%s took over %s", what, timeout), nil
	case errno == syscall.ECONNREFUSED:
		return fmt.Sprintf("nothing listens on %s ($BELAY_IP:$PORT)", n.Address), nil
	case probe.GetCommand() != nil:
		return fmt.Sprintf("%s failed: %v", what, err), nil
	case isErrno && errno != syscall.ECONNRESET && errno != syscall.EPIPE:
		return fmt.Sprintf("%s failed: %v", what, errno), nil
	default: // The error would name the probe's own port, which is new each time.
		return what + " got no valid answer", nil
	}
}

func checkTCP(ctx context.Context, n note) error {
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, n.Address)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// checkHTTP uses a connection of its own, so it follows no redirect and knows no proxy.
func checkHTTP(ctx context.Context, path string, n note) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Address.String()+path, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("User-Agent", "belay-probe")
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10, Protocols: new(http.Protocols)}
	h2c := n.Checks.GetProtocol() == model.Protocol_PROTOCOL_H2C
	transport.Protocols.SetUnencryptedHTTP2(h2c)
	transport.Protocols.SetHTTP1(!h2c)
	conn, err := transport.NewClientConn(ctx, "http", n.Address.String())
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
	if response.StatusCode < 200 || response.StatusCode > 399 {
		return fmt.Sprintf("answered %d", response.StatusCode), nil
	}
	return "", nil
}

func (a *agent) checkCommand(ctx context.Context, probe *model.Command, n note) (string, error) {
	command, err := n.command(probe)
	if err != nil {
		return "", err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer null.Close()
	exit, err := a.keeper.Run(ctx, command, [3]*os.File{null, null, null}, false)
	if err != nil || exit.Code == 0 {
		return "", err
	}
	return exit.String(), nil
}
