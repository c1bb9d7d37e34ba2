package lifecycle

import (
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// Timers remembers when each condition that has a time limit began. It is not stored, so the limits start anew
// after an outage.
type Timers map[string]time.Time

// Watch says what, besides a change to the app, its slots or their cells, calls for the next Reconcile.
type Watch struct {
	// Wake is when a back-off or a timer ends, or zero.
	Wake time.Time
	// Routers says that an instance awaits the routers' confirmation.
	Routers bool
	// Timers is to be passed to the next Reconcile.
	Timers Timers
}

func (w *Watch) wakeAt(t time.Time) {
	w.Wake = model.Earlier(w.Wake, t)
}

// elapsed reports whether a condition has held for a time. Its timer runs for as long as each Reconcile asks.
func (p *planner) elapsed(what string, limit time.Duration) bool {
	since, seen := p.timers[what]
	if !seen {
		since = p.Now
	}
	if p.watch.Timers == nil {
		p.watch.Timers = Timers{}
	}
	p.watch.Timers[what] = since
	if !p.Now.Before(since.Add(limit)) {
		return true
	}
	p.watch.wakeAt(since.Add(limit))
	return false
}
