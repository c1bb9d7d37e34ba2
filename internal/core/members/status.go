package members

import "github.com/belay-run/belay/internal/core/lifecycle"

// Status is how a stateful app stands as a whole.
type Status struct {
	// Settled says that every member is ready, up to date and not about to stop.
	Settled bool
	// PendingHooks names the hooks that have yet to succeed, in the order in which they will run.
	PendingHooks []string
}

// StatusOf returns an app's status.
func StatusOf(w lifecycle.World, app App) *Status {
	p := newPlanner(w, app, nil)
	status := &Status{Settled: p.settled()}
	for _, hook := range p.pendingHooks() {
		status.PendingHooks = append(status.PendingHooks, hook.name)
	}
	return status
}
