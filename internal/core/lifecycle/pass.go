package lifecycle

import (
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// Pass is one pass of another package's rules over an app. It gives them what members have in common with other
// instances: draining, timers, and the words for what an instance waits for. It changes nothing that it is given.
type Pass struct{ p *planner }

// NewPass begins a pass. The timers are those of the last Watch.
func NewPass(w World, app App, timers Timers) Pass {
	return Pass{&planner{World: w, app: app.App, stored: app.Slots, timers: timers}}
}

// Drained reports whether the routers have drained a retiring instance.
func (s Pass) Drained(instance *model.Instance) bool { return s.p.drained(instance) }

// Elapsed reports whether a condition has held for a time. Its timer runs for as long as each pass asks.
func (s Pass) Elapsed(what string, limit time.Duration) bool { return s.p.elapsed(what, limit) }

// WakeAt asks for another pass at a time.
func (s Pass) WakeAt(t time.Time) { s.p.watch.wakeAt(t) }

// Watch is what this pass has asked to be woken for.
func (s Pass) Watch() Watch { return s.p.watch }

// AwaitsReadiness says why a slot's current instance is not ready.
func (s Pass) AwaitsReadiness(stored *model.Slot) string {
	return s.p.awaitsReadiness(&slot{Slot: stored})
}

// AwaitsRetiring says what keeps a retiring instance.
func (s Pass) AwaitsRetiring(stored *model.Slot, instance *model.Instance) string {
	return s.p.awaitsRetiring(stored, instance)
}
