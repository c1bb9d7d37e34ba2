package scale

import (
	"context"
	"fmt"
	"sync"
)

// counter is a number that can be waited for.
type counter struct {
	mu sync.Mutex
	n  int
	// reached is closed once n is at least goal. Only one waits at a time.
	goal    int
	reached chan struct{}
}

func (c *counter) raise() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.move(c.n + 1)
}

func (c *counter) set(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.move(n)
}

func (c *counter) move(to int) {
	c.n = to
	if c.reached != nil && c.n >= c.goal {
		close(c.reached)
		c.reached = nil
	}
}

func (c *counter) get() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.n
}

func (c *counter) await(ctx context.Context, goal int, what string) error {
	reached := make(chan struct{})
	c.mu.Lock()
	c.goal, c.reached = goal, reached
	c.move(c.n)
	c.mu.Unlock()
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%d of %d %s: %w", c.get(), goal, what, context.Cause(ctx))
	}
}
