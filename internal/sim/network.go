package sim

import (
	"errors"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

const (
	heartbeat    = 2 * time.Second
	longestDelay = 8 * time.Second
	// patience ends a call before Forget tries again by itself, which would race with the writer's timer.
	patience = 3 * time.Second
)

// faultRates is how likely each fault is. The zero value has none.
type faultRates struct {
	lost, late, repeated       float64
	slowCommits, failedCommits float64
	takenPorts                 float64
	// freeze is how long the next commit takes.
	freeze time.Duration
}

// host is a machine, or a user's, as the network sees it.
type host struct {
	name  string
	token *model.Token
	// Until these times nothing gets from it to the server, or from the server to it.
	muteUntil, deafUntil time.Duration

	// process is the ID of its agent or router, or empty while there is none.
	process string
	joined  bool
	// gone says that the machine is dead for good.
	gone bool
	// sent numbers the process's heartbeats, and arrived is the highest number that has reached a server.
	sent, arrived uint64
	// heard is when a new heartbeat last reached a server that then acknowledged it.
	heard time.Duration

	// fed is the last snapshot sent on its stream. Messages are numbered, since a stream keeps their order.
	fed             *state.Snapshot
	offered, latest uint64
}

func (w *world) latency() time.Duration {
	if w.chance(w.faultRates.late) {
		return w.upTo(longestDelay)
	}
	return w.upTo(20 * time.Millisecond)
}

// transmit carries one message, or reports that it is lost.
func (w *world) transmit(cutUntil time.Duration, arrive func()) bool {
	if w.now() < cutUntil || w.chance(w.faultRates.lost) {
		return false
	}
	w.after(w.latency(), arrive)
	return true
}

// send carries a request to whichever server there is when it arrives, which it may do twice.
func (w *world) send(from *host, arrive func()) {
	deliver := func() {
		if w.server != nil {
			arrive()
		}
	}
	w.transmit(from.muteUntil, deliver)
	if w.chance(w.faultRates.repeated) {
		w.transmit(from.muteUntil, deliver)
	}
}

// reply carries an answer back to the process that asked.
func (w *world) reply(to *host, process string, arrive func()) {
	w.transmit(to.deafUntil, func() {
		if to.process == process {
			arrive()
		}
	})
}

// sendHeartbeat sends a host's latest numbered heartbeat.
func (w *world) sendHeartbeat(h *host, ask request, acknowledged func()) {
	process, number := h.process, h.sent
	w.send(h, func() {
		at, fresh := w.now(), h.process == process && number > h.arrived
		if fresh {
			h.arrived = number
		}
		w.serve(ask, func(err error) {
			if conflict(err) {
				w.reply(h, process, func() { h.joined = false }) // The store may have lost its join.
			}
			if err != nil {
				return
			}
			if fresh {
				h.heard = max(h.heard, at)
			}
			if acknowledged != nil {
				w.reply(h, process, acknowledged)
			}
		})
	})
}

func conflict(err error) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	return ok && refused.Code == refusal.CodeConflict
}

func (w *world) launch(h *host) {
	h.process, h.joined, h.sent, h.arrived, h.fed = w.newID("p"), false, 0, 0, nil
	w.say(h.name, "starts as %s", h.process)
}

// feed sends a host the published snapshot, of which it reads its own part. What is lost is sent again,
// as on a new stream.
func (w *world) feed(h *host, apply func(*state.Snapshot)) {
	s := w.server.published
	if !h.joined || h.fed == s {
		return
	}
	h.offered++
	process, number := h.process, h.offered
	if w.transmit(h.deafUntil, func() {
		if h.process == process && number > h.latest {
			h.latest = number
			apply(s)
		}
	}) {
		h.fed = s
	}
}

func (w *world) feedAll() {
	if w.server == nil {
		return
	}
	s := w.server.published
	for _, c := range w.cells {
		if c.joined && s.Cell(c.name).GetRun() == c.process {
			w.feed(&c.host, c.assign)
		}
	}
	for _, r := range w.routers {
		if record := s.Router(r.process); record != nil && record.LostAt == 0 {
			w.feed(&r.host, r.apply)
		}
	}
}
