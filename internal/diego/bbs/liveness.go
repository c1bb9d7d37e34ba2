package bbs

import (
	"maps"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/diego/external"
)

// liveness records when each external cell last called. None of it is stored.
type liveness struct {
	mu       sync.Mutex
	lastCall map[string]time.Time
	// returned are the cells whose first call, or first after a silence, has yet to be acted on.
	returned []string
	// listeningSince is when the server became able to take calls. Silence before then does not count.
	listeningSince time.Time
}

func (c *liveness) noteCall(cell string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Sub(c.lastCall[cell]) >= external.CellTimeout {
		c.returned = append(c.returned, cell)
	}
	c.lastCall[cell] = now
}

func (c *liveness) takeReturned() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	returned := c.returned
	c.returned = nil
	return returned
}

func (c *liveness) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.lastCall)
	c.returned = nil
	c.listeningSince = time.Time{}
}

func (c *liveness) setListeningSince(listeningSince time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeningSince = listeningSince
}

func (c *liveness) status(cell string, now time.Time) external.CellStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	return external.StatusOf(c.lastCall[cell], c.listeningSince, now)
}

// prune forgets the calls that are too old to count.
func (c *liveness) prune(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.lastCall, func(_ string, at time.Time) bool { return now.Sub(at) >= external.CellTimeout })
}

// AnyCellCalled reports whether an external cell has called lately. Any goroutine may call it.
func (g *Guest) AnyCellCalled() bool {
	g.liveness.mu.Lock()
	defer g.liveness.mu.Unlock()
	return len(g.liveness.lastCall) > 0
}
