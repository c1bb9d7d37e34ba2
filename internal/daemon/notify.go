package daemon

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/belay-run/belay/internal/cell/runner/process"
)

const notifyVariable = "NOTIFY_SOCKET"

// manager is the service manager that started this process, in the protocol of sd_notify. Only the anchor
// speaks to it, since that is the process which it knows.
//
// go-systemd's SdNotify is not used, because it reads NOTIFY_SOCKET at each call. The variable would have to stay set,
// and credential helpers and CNI plugins would inherit it. SdNotify also writes with no deadline.
type manager struct {
	// socket is empty if there is none.
	socket string
	log    *slog.Logger
}

// findManager takes the socket out of the environment, so that no child can speak for this process.
func findManager(log *slog.Logger) manager {
	defer os.Unsetenv(notifyVariable)
	return manager{socket: os.Getenv(notifyVariable), log: log}
}

func (m manager) ready(status string) { m.tell("READY=1\nSTATUS=" + status) }
func (m manager) stopping()           { m.tell("STOPPING=1") }

// reloading has the time, by which Type=notify-reload knows that this answers its signal.
func (m manager) reloading() {
	m.tell(fmt.Sprintf("RELOADING=1\nMONOTONIC_USEC=%d", process.Uptime().Microseconds()))
}

func (m manager) tell(state string) {
	if m.socket == "" {
		return
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: m.socket, Net: "unixgram"})
	if err == nil {
		defer conn.Close()
		_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second))
		_, err = conn.Write([]byte(state))
	}
	if err != nil {
		m.log.Warn("cannot notify the service manager", "error", err)
	}
}
