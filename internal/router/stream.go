package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

// streamDialer sets no limit on unacknowledged bytes, since a broker or a database may stop reading on purpose.
var streamDialer = net.Dialer{Timeout: dialTimeout}

// stream is one client's connection to a TCP route.
type stream struct {
	*proxy
	outcome
	client *net.TCPConn
	route  route
}

// leg is a connection to an instance. It counts as a request in flight until hangUp.
type leg struct {
	*net.TCPConn
	target *target
}

// miss is why a stream has no leg. Its app is nil if the route has gone.
type miss struct {
	app   *app
	cause error
	fault fault
}

func (s *stream) hangUp(l *leg) {
	_ = l.Close()
	s.table.release(l.target.instance)
}

// connect tries every instance, and waits for one as a request does.
func (s *stream) connect(ctx context.Context) (*leg, miss) {
	var giveUp time.Time
	var last miss
	for tried := map[*target]standing{}; ctx.Err() == nil; {
		c := s.table.acquirePort(s.route, tried)
		if t := c.target; t != nil {
			s.last, s.attempts = t.instance, s.attempts+1
			conn, err := streamDialer.DialContext(ctx, "tcp", t.pool.address)
			if err == nil {
				t.avoidUntil.Store(nil)
				return &leg{conn.(*net.TCPConn), t}, miss{}
			}
			s.table.release(t.instance)
			if ctx.Err() == nil {
				t.avoidUntil.Store(new(time.Now().Add(s.limits.avoid)))
			}
			tried[t], last = refused, miss{c.app, fmt.Errorf("instance %s: %w", t.id, err), faultUnreachable}
			continue
		}
		until := c.waitUntil
		if c.refusal == unreachable {
			if giveUp.IsZero() {
				giveUp = time.Now().Add(s.limits.refused)
			}
			until = giveUp
		} else {
			last = miss{c.app, errors.New(c.refusal.text), c.refusal.fault}
		}
		if left := time.Until(until); left <= 0 || !s.hold(ctx, c.app, c.changed, left) {
			break
		}
		clear(tried)
	}
	return nil, last
}

// carry joins the client to an instance, whatever they say to each other.
func (s *stream) carry() {
	if l, m := s.connect(s.tunnels); l != nil {
		s.join(l)
	} else {
		s.turnAway(m)
	}
}

func (s *stream) turnAway(m miss) {
	if m.app != nil {
		m.app.counter.connections.Add(1)
		m.app.counter.failed.Add(1)
		s.faults.request(m.app.name, m.cause)
	}
	reset(s.client)
	s.fault = m.fault
	s.record(m.app)
}

func (s *stream) join(l *leg) {
	defer s.hangUp(l)
	a := l.target.port.app
	a.counter.served.Add(1)
	a.counter.connections.Add(1)
	a.counter.connected.Add(1)
	defer a.counter.connected.Add(-1)
	defer s.table.trackStream(l.target, func() {
		// The client sees what the app's exit would show it. The app must not take half an upload for the whole.
		_ = s.client.Close()
		reset(l.TCPConn)
	})()
	s.sent = s.couple(s.client, l.TCPConn, l.target.gone)
	s.record(a)
}

// carryUnlessHTTP is carry, but if the client speaks HTTP it reports true and leaves the connection untouched.
//
// Only the app knows whether it speaks first, so a silent client is connected, and whichever side speaks
// decides. Until then nothing has passed, so that connection can be dropped, or moved to another instance.
func (s *stream) carryUnlessHTTP() (http bool) {
	var verdict opening
	silent, spoke := context.WithCancel(s.tunnels)
	defer spoke()
	sniffed := make(chan struct{})
	go func() {
		defer close(sniffed)
		defer spoke()
		verdict = sniff(s.client, s.limits.opening)
	}()

	var l *leg
	var m miss
	for wait.For(silent, s.limits.firstWord); silent.Err() == nil; {
		l, m = s.connect(silent)
		if l == nil {
			wait.For(silent, s.limits.opening) // HTTP could be told why.
			break
		}
		if awaitGreeting(silent, l) {
			break
		}
		s.hangUp(l)
		l = nil
	}
	interrupt(s.client, sniffed)

	switch {
	case verdict == speaksHTTP:
		if l != nil {
			s.hangUp(l)
		}
		return true
	case l != nil:
		s.join(l)
	case verdict == speaksOther:
		s.carry()
	default:
		s.turnAway(m)
	}
	return false
}

// awaitGreeting returns when the app speaks or closes, or ctx ends. It reports false if the instance left the table
// first.
func awaitGreeting(ctx context.Context, l *leg) bool {
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		peek(l, make([]byte, 1), func([]byte) bool { return true })
	}()
	defer interrupt(l, heard)
	select {
	case <-l.target.gone:
		return false
	case <-heard:
	case <-ctx.Done():
	}
	return true
}

// forwardTo joins a client to one address, which no table counts.
func (s *stream) forwardTo(address string) {
	conn, err := streamDialer.DialContext(s.tunnels, "tcp", address)
	if err != nil {
		s.turnAway(miss{fault: faultUnreachable})
		return
	}
	s.sent = s.couple(s.client, conn.(*net.TCPConn), nil)
	s.record(nil)
}

// couple copies both ways until both have ended, and closes the connections. One side's end reaches the other
// as an end, and its failure as a reset. Gone is closed if the app's instance is to be let go. It returns
// how many bytes the client was sent.
func (p *proxy) couple(client, app *net.TCPConn, gone <-chan struct{}) int64 {
	defer client.Close()
	defer app.Close()
	cut := sync.OnceFunc(func() {
		reset(client)
		reset(app)
	})
	defer context.AfterFunc(p.tunnels, cut)()

	sent := make(chan struct{})
	var deaf bool
	go func() {
		defer close(sent)
		var broken bool
		_, broken, deaf = pour(app, client)
		if broken {
			cut()
		}
	}()
	answered, broken, unheard := pour(client, app)
	if broken || unheard {
		cut()
	}
	select {
	case <-sent:
	case <-gone:
		// A client that ignores the app's end must not keep the instance busy.
		_ = client.SetReadDeadline(time.Now().Add(p.limits.linger))
		<-sent
	}
	if deaf {
		// Closing with bytes unread would reset the app's last words away.
		_ = client.SetReadDeadline(time.Now().Add(p.limits.linger))
		_, _ = io.Copy(io.Discard, client)
	}
	return answered
}

// pour copies one direction and passes its end on. It reports whether from broke, or to took no more.
func pour(to, from *net.TCPConn) (bytes int64, broken, deaf bool) {
	for buffer := make([]byte, 16<<10); ; {
		n, err := from.Read(buffer)
		if errors.Is(err, io.EOF) {
			_ = to.CloseWrite()
			return bytes, false, false
		} else if err != nil {
			return bytes, true, false
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return bytes, false, true
		}
		bytes += int64(n)
	}
}

// reset closes a connection so that its peer cannot take that for a proper end.
func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
