package state

import (
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// Stored is a commit that the store has been asked to take.
type Stored struct {
	// Took is the store's time, and Err its failure.
	Took     time.Duration
	Err      error
	Commands int
	Changes  []Change
	Events   []*model.Event
}

// Observe adds a function that is called after each commit. It runs on the writer's goroutine, so it must not block.
// Call Observe only before Run.
func (w *Writer) Observe(observer func(Stored)) { w.observers = append(w.observers, observer) }

// Queued is how many commands wait for the next commit.
func (w *Writer) Queued() int { return len(w.queue) }
