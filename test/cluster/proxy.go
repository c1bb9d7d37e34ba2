package cluster

import (
	"context"
	"net"
	"sync"
	"time"
)

// Proxy is a TCP connection that a test can corrupt.
type Proxy struct {
	Address string
	target  string
	workers sync.WaitGroup

	mu    sync.Mutex
	delay time.Duration
	// thawed is open while the proxy is frozen.
	thawed chan struct{}
	// era ends with a cut, and takes its connections with it.
	era context.Context
	cut context.CancelFunc
}

// Proxy starts one, which carries connections to target until the test ends.
func (c *Cluster) Proxy(target string) *Proxy {
	c.t.Helper()
	listener, err := net.Listen("tcp", c.NewIP()+":0")
	c.must(err)
	p := &Proxy{Address: listener.Addr().String(), target: target, thawed: make(chan struct{})}
	p.Heal()
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.forward(client) })
		}
	})
	c.closers = append(c.closers, func() {
		_ = listener.Close()
		p.Cut()
		p.workers.Wait()
	})
	return p
}

// Delay has all that the target sends from now on arrive d late. The other way stays prompt.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Freeze passes nothing on, either way, and closes nothing.
func (p *Proxy) Freeze() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.thawed:
		p.thawed = make(chan struct{})
	default:
	}
}

// Cut closes every connection, and each new one at once.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Heal ends a delay, a freeze and a cut. What a freeze held back is delivered.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = 0
	select {
	case <-p.thawed:
	default:
		close(p.thawed)
	}
	if p.era == nil || p.era.Err() != nil {
		p.era, p.cut = context.WithCancel(context.Background())
	}
}

func (p *Proxy) state() (era context.Context, delay time.Duration, thawed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.era, p.delay, p.thawed
}

func (p *Proxy) forward(client net.Conn) {
	defer client.Close()
	era, _, _ := p.state()
	ctx, hangUp := context.WithCancel(era)
	defer hangUp()
	target, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer target.Close()

	p.workers.Go(func() {
		defer hangUp()
		p.pump(ctx, target, client, false)
	})
	p.workers.Go(func() {
		defer hangUp()
		p.pump(ctx, client, target, true)
	})
	<-ctx.Done()
}

// pump reads ahead of what it writes, so that a delay does not add up from one chunk to the next. The end of
// the stream is held back like any other.
func (p *Proxy) pump(ctx context.Context, to, from net.Conn, delayed bool) {
	type chunk struct {
		data []byte
		due  time.Time
		last bool
	}
	chunks := make(chan chunk, 1024) // When it is full, the sender waits.
	p.workers.Go(func() {
		buffer := make([]byte, 32<<10)
		for last := false; !last; {
			n, err := from.Read(buffer)
			last = err != nil
			next := chunk{append([]byte(nil), buffer[:n]...), time.Now(), last}
			if _, delay, _ := p.state(); delayed {
				next.due = next.due.Add(delay)
			}
			select {
			case chunks <- next:
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		next, ok := receive(ctx, chunks)
		if ok {
			_, ok = receive(ctx, time.After(time.Until(next.due)))
		}
		if _, _, thawed := p.state(); ok {
			_, ok = receive(ctx, thawed)
		}
		if !ok {
			return
		}
		if _, err := to.Write(next.data); err != nil || next.last {
			return
		}
	}
}

func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}
