package lifecycle

import (
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// Pass is what the members of a stateful app have in common with other instances: steps 3 to 5 of the
// handover, and the words for what an instance waits for. It changes nothing that it is given.
type Pass struct{ p *planner }

// NewPass begins one pass over an app.
func NewPass(w World, app *model.App, timers Timers) Pass {
	p := newPlanner(w, App{App: app})
	p.timers = timers
	return Pass{p}
}

// Drained reports whether the routers have let go of a retiring instance.
func (s Pass) Drained(instance *model.Instance) bool { return s.p.drained(instance) }

// Lasted reports whether something has been so for a time. Its timer runs for as long as each pass asks.
func (s Pass) Lasted(what string, limit time.Duration) bool { return s.p.lasted(what, limit) }

// WakeAt asks for another pass at a time.
func (s Pass) WakeAt(t time.Time) { s.p.watch.wakeAt(t) }

// Watch is what this pass has asked to be woken for.
func (s Pass) Watch() Watch { return s.p.watch }

// AwaitsReadiness says why a slot's current instance is not ready.
func (s Pass) AwaitsReadiness(stored *model.Slot) string {
	return s.p.awaitsReadiness(&slot{Slot: stored})
}

// AwaitsRetiring says what keeps a retiring instance.
func (s Pass) AwaitsRetiring(instance *model.Instance) string { return s.p.awaitsRetiring(instance) }
