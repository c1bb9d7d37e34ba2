package bbs

import (
	"maps"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/diego/external"
)

// contacts is when each foreign cell last called. None of it is stored.
type contacts struct {
	mu    sync.Mutex
	heard map[string]time.Time
	// returned are the cells whose first call, or first after a silence, has yet to be acted on.
	returned []string
	// able is since when the server has been able to take calls. Silence from before then does not count.
	able time.Time
}

func (c *contacts) hear(cell string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Sub(c.heard[cell]) >= external.Silence {
		c.returned = append(c.returned, cell)
	}
	c.heard[cell] = now
}

func (c *contacts) takeReturned() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	returned := c.returned
	c.returned = nil
	return returned
}

func (c *contacts) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.heard)
	c.returned, c.able = nil, time.Time{}
}

func (c *contacts) listenSince(able time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.able = able
}

func (c *contacts) standing(cell string, now time.Time) external.Standing {
	c.mu.Lock()
	defer c.mu.Unlock()
	return external.StandingOf(c.heard[cell], c.able, now)
}

// prune forgets the calls that are too old to count.
func (c *contacts) prune(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.heard, func(_ string, heard time.Time) bool { return now.Sub(heard) >= external.Silence })
}
