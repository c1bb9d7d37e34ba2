package lifecycle

import (
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// Shared is what the members of a stateful app have in common with other instances: steps 3 to 5 of the
// handover, and the words for what an instance waits for. It changes nothing that it is given.
type Shared struct{ p *planner }

// Share begins one pass over an app.
func Share(w World, app *model.App, timers Timers) Shared {
	p := newPlanner(w, App{App: app})
	p.timers = timers
	return Shared{p}
}

// Drained reports whether the routers have let go of a retiring instance.
func (s Shared) Drained(instance *model.Instance) bool { return s.p.drained(instance) }

// Lasted reports whether something has been so for a time. Its timer runs for as long as each pass asks.
func (s Shared) Lasted(what string, limit time.Duration) bool { return s.p.lasted(what, limit) }

// WakeAt asks for another pass at a time.
func (s Shared) WakeAt(t time.Time) { s.p.watch.wakeAt(t) }

// Watch is what this pass has asked to be woken for.
func (s Shared) Watch() Watch { return s.p.watch }

// AwaitsReadiness says why a slot's current instance is not ready.
func (s Shared) AwaitsReadiness(stored *model.Slot) string {
	return s.p.awaitsReadiness(&slot{Slot: stored})
}

// AwaitsRetiring says what keeps a retiring instance.
func (s Shared) AwaitsRetiring(instance *model.Instance) string { return s.p.awaitsRetiring(instance) }
