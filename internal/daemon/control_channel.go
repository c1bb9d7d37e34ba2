package daemon

import (
	"encoding/json"
	"net"

	"github.com/belay-run/belay/internal/router"
)

// This file is a wire format. A supervisor lives through any number of upgrades and downgrades of its daemon, so the
// two may be of different versions. Its strings never change. It only gains messages and fields, and both sides skip
// those that they do not know.

// socketsVariable tells a process that a supervisor has started it. It lists the file descriptors that were passed,
// from controlDescriptor on: first controlName, then the flag of each listening socket.
const (
	socketsVariable   = "BELAY_ANCHOR"
	controlName       = "tie"
	controlDescriptor = 3
)

// messageKind is a supervisor's command or a daemon's report.
type messageKind string

// The commands.
const (
	// msgStart tells a prepared daemon to start its components.
	msgStart messageKind = "start"
	// msgYield stops the server and the cell, of which a data folder has one at a time. The router goes on.
	msgYield messageKind = "yield"
	// msgResume starts them again, after an upgrade has failed.
	msgResume messageKind = "resume"
	// msgRetire tells a daemon that has yielded to end once its router's clients have gone.
	msgRetire messageKind = "retire"
	// msgExited says that another of the supervisor's daemons has ended.
	msgExited messageKind = "exited"
	// msgTerminate and msgInterrupt are the signals.
	msgTerminate messageKind = "terminate"
	msgInterrupt messageKind = "interrupt"
)

// The reports.
const (
	// msgPrepared says that a daemon accepts its flags and has its sockets, and has changed nothing yet.
	msgPrepared messageKind = "prepared"
	msgReady    messageKind = "ready"
	msgYielded  messageKind = "yielded"
	// msgFailed says why a daemon ends.
	msgFailed messageKind = "failed"
)

type message struct {
	Kind    messageKind `json:"step"`
	Version string      `json:"version,omitempty"`
	Error   string      `json:"error,omitempty"`
	// Handoff comes with msgYielded, and is passed on with msgStart. The supervisor does not look into it.
	Handoff json.RawMessage `json:"legacy,omitempty"`
}

// handoffState is what a daemon passes on to the next.
type handoffState struct {
	Checkers router.Checkers `json:"checkers,omitempty"`
}

// controlChannel carries lines of JSON between a supervisor and one daemon. Any goroutine may send: a line is one
// write, and a net.Conn does not interleave those.
type controlChannel struct{ conn net.Conn }

// send leaves it to the reader to notice that the other end has gone.
func (c controlChannel) send(m message) {
	_ = json.NewEncoder(c.conn).Encode(m)
}

// receive hands on each message until either end is closed.
func (c controlChannel) receive(each func(message)) {
	lines := json.NewDecoder(c.conn)
	for {
		var m message
		if lines.Decode(&m) != nil {
			return
		}
		each(m)
	}
}
