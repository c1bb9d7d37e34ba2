package daemon

import (
	"encoding/json"
	"io"
	"sync"

	"github.com/belay-run/belay/internal/router"
)

// An anchor lives through any number of upgrades and downgrades of its daemon. So what is in this file only
// ever gains steps and fields, and both sides skip those that they do not know.

// socketsVariable tells a process that an anchor has started it. It names the flags of the listening sockets
// that follow the tie among its file descriptors, after a first word that keeps it from being empty.
const (
	socketsVariable = "BELAY_ANCHOR"
	tieWord         = "tie"
	tieDescriptor   = 3
)

// step is an anchor's order or a daemon's news.
type step string

// The orders.
const (
	// stepStart has a prepared daemon start its parts.
	stepStart step = "start"
	// stepYield stops the server and the cell, of which a data folder has one at a time. The router goes on.
	stepYield step = "yield"
	// stepResume starts them again, after an upgrade has failed.
	stepResume step = "resume"
	// stepRetire has a daemon that has yielded end once its router's clients have gone.
	stepRetire step = "retire"
	// stepExited says that another of the anchor's daemons has ended.
	stepExited step = "exited"
	// stepTerminate and stepInterrupt are the signals.
	stepTerminate step = "terminate"
	stepInterrupt step = "interrupt"
)

// The news.
const (
	// stepPrepared says that a daemon accepts its flags and has its sockets, and has changed nothing yet.
	stepPrepared step = "prepared"
	stepReady    step = "ready"
	stepYielded  step = "yielded"
	// stepFailed says why a daemon ends.
	stepFailed step = "failed"
)

type message struct {
	Step    step   `json:"step"`
	Version string `json:"version,omitempty"`
	Error   string `json:"error,omitempty"`
	// Legacy comes with stepYielded, and is passed on with stepStart. The anchor does not look into it.
	Legacy json.RawMessage `json:"legacy,omitempty"`
}

// legacy is what a daemon leaves to the next.
type legacy struct {
	Checkers router.Checkers `json:"checkers,omitempty"`
}

// tie carries lines of JSON between an anchor and one daemon.
type tie struct {
	conn    io.ReadWriteCloser
	sending sync.Mutex
}

// send leaves it to the reader to notice that the other end has gone.
func (t *tie) send(m message) {
	t.sending.Lock()
	defer t.sending.Unlock()
	_ = json.NewEncoder(t.conn).Encode(m)
}

// receive hands on each message until either end is closed.
func (t *tie) receive(each func(message)) {
	lines := json.NewDecoder(t.conn)
	for m := (message{}); lines.Decode(&m) == nil; m = (message{}) {
		each(m)
	}
}
