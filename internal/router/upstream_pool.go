package router

import (
	"io"
	"slices"
	"sync"
	"time"
)

// noReuse, as the longest idle time, asks for a new connection.
const noReuse time.Duration = -1

// pool holds the connections to one target. They never outlive it, so none can carry a request to
// whatever has its port next.
//
// It is not an http.Transport, because that one repeats requests by rules of its own, and cannot be
// asked how long a connection has been idle.
//
// A connection's idle time runs from the start of its last response. The app may have finished
// writing at that moment, however long the client then took to read.
type pool struct {
	address     string
	idleTimeout time.Duration

	mu     sync.Mutex
	closed bool
	// idle has the most recently used one last.
	idle []*http1Conn
	// shared holds the HTTP/2 connections, in use or not.
	shared []*h2cConn
	// sweeper is set while there are connections.
	sweeper *time.Timer
}

// takeIdle returns an open HTTP/1.1 connection that has been idle for at most maxIdle, or nil.
func (p *pool) takeIdle(maxIdle time.Duration) *http1Conn {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()

		closed, unread := c.probe()
		stale := time.Since(c.used) > maxIdle
		if !closed && !unread && !stale {
			return c
		}
		_ = c.Close()
		if stale {
			return nil // A new one takes its place. The rest are older, but good for other requests.
		}
	}
}

func (p *pool) putIdle(c *http1Conn) {
	p.mu.Lock()
	room := !p.closed && len(p.idle) < maxIdlePerTarget
	if room {
		p.idle = append(p.idle, c)
		p.scheduleSweep()
	}
	p.mu.Unlock()
	if !room {
		_ = c.Close()
	}
}

// reserve returns an HTTP/2 connection with a stream set aside, or nil. It is in use, or has been idle
// for at most maxIdle.
func (p *pool) reserve(maxIdle time.Duration) *h2cConn {
	if maxIdle == noReuse {
		return nil
	}
	var expired []io.Closer
	defer func() { closeAll(expired) }()
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.shared) {
		closed, _ := c.socket.probe()
		inUse := c.calls > 0 && c.InFlight() > 0
		if !closed && (inUse || time.Since(c.used) <= maxIdle) && c.Reserve() == nil {
			c.calls++
			return c
		}
		if c.calls == 0 {
			p.shared = slices.Delete(p.shared, i, i+1)
			expired = append(expired, c)
		}
	}
	return nil
}

// addShared adds a new connection, which has one call.
func (p *pool) addShared(c *h2cConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.calls = 1
	c.used = time.Now()
	if !p.closed {
		p.shared = append(p.shared, c)
		p.scheduleSweep()
	}
}

// unreserve ends a call whose response, if it had one, began at answered.
func (p *pool) unreserve(c *h2cConn, answered time.Time) {
	p.mu.Lock()
	c.calls--
	if answered.After(c.used) {
		c.used = answered
	}
	last := p.closed && c.calls == 0
	p.mu.Unlock()
	if last {
		_ = c.Close()
	}
}

// close closes the idle connections now, and the others as they fall idle.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	expired := p.removeIdle(noReuse)
	p.shared = nil
	p.mu.Unlock()
	closeAll(expired)
}

func (p *pool) scheduleSweep() {
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(p.idleTimeout/4, p.sweep)
	}
}

func (p *pool) sweep() {
	p.mu.Lock()
	expired := p.removeIdle(p.idleTimeout)
	p.sweeper = nil
	if len(p.idle)+len(p.shared) > 0 {
		p.scheduleSweep()
	}
	p.mu.Unlock()
	closeAll(expired)
}

func (p *pool) removeIdle(maxIdle time.Duration) (expired []io.Closer) {
	remove := func(c io.Closer, used time.Time) bool {
		stale := time.Since(used) > maxIdle
		if stale {
			expired = append(expired, c)
		}
		return stale
	}
	p.idle = slices.DeleteFunc(p.idle, func(c *http1Conn) bool { return remove(c, c.used) })
	p.shared = slices.DeleteFunc(p.shared, func(c *h2cConn) bool { return c.calls == 0 && remove(c, c.used) })
	return expired
}

func closeAll(conns []io.Closer) {
	for _, c := range conns {
		_ = c.Close()
	}
}
