package wait

import (
	"sync"
	"time"
)

// Coalescer lets callers that arrive together share one run of some slow work, such as the sync of a folder. Unlike
// singleflight, it never answers a caller with a run that began before the call.
type Coalescer struct {
	mu        sync.Mutex
	lastStart time.Time
}

// Do returns once a run that began after the call has succeeded, or its own has failed. Every caller must pass the
// same work.
func (c *Coalescer) Do(work func() error) error {
	called := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastStart.After(called) {
		return nil
	}
	start := time.Now()
	if err := work(); err != nil {
		return err
	}
	c.lastStart = start
	return nil
}
