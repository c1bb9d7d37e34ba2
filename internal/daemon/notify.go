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

// notifier reports to the service manager that started this process, in the protocol of sd_notify. Only the supervisor
// uses it, since that is the process which the service manager knows.
//
// go-systemd's SdNotify is not used, because it reads NOTIFY_SOCKET at each call. The variable would have to stay set,
// and credential helpers and CNI plugins would inherit it. SdNotify also writes with no deadline.
type notifier struct {
	// socket is empty if there is none.
	socket string
	log    *slog.Logger
}

// newNotifier takes the socket out of the environment, so that no child can speak for this process.
func newNotifier(log *slog.Logger) notifier {
	defer os.Unsetenv(notifyVariable)
	return notifier{socket: os.Getenv(notifyVariable), log: log}
}

func (n notifier) ready(status string) { n.send("READY=1\nSTATUS=" + status) }
func (n notifier) stopping()           { n.send("STOPPING=1") }

// reloading has the time, by which Type=notify-reload knows that this answers its signal.
func (n notifier) reloading() {
	n.send(fmt.Sprintf("RELOADING=1\nMONOTONIC_USEC=%d", process.Uptime().Microseconds()))
}

func (n notifier) send(state string) {
	if n.socket == "" {
		return
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: n.socket, Net: "unixgram"})
	if err == nil {
		defer conn.Close()
		_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second))
		_, err = conn.Write([]byte(state))
	}
	if err != nil {
		n.log.Warn("cannot notify the service manager", "error", err)
	}
}
