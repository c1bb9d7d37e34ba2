package pgtest

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy carries TCP connections on loopback to a database, and can lose or slow what they send.
type Proxy struct {
	Address string
	// accepted numbers the connections. Those up to mutedThrough carry nothing more, and are never closed.
	accepted, mutedThrough atomic.Int64
	// pause follows each piece that is carried.
	pause atomic.Int64
}

// Proxy starts one, which runs until the test ends.
func (d *Database) Proxy() *Proxy {
	d.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		d.t.Fatal(err)
	}
	p := &Proxy{Address: listener.Addr().String()}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	d.t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			number := p.accepted.Add(1)
			server, err := net.Dial("unix", filepath.Join(d.dir, ".s.PGSQL.5432"))
			if err != nil {
				_ = client.Close()
				continue
			}
			running.Go(func() { p.forward(ctx, number, client, server) })
			running.Go(func() { p.forward(ctx, number, server, client) })
		}
	})
	return p
}

func (p *Proxy) forward(ctx context.Context, number int64, from, to net.Conn) {
	defer to.Close()
	defer context.AfterFunc(ctx, func() { _ = from.Close() })()
	piece := make([]byte, 16<<10)
	for {
		n, err := from.Read(piece)
		if number <= p.mutedThrough.Load() {
			<-ctx.Done()
			return
		}
		if err == nil {
			_, err = to.Write(piece[:n])
		}
		if err != nil {
			return
		}
		<-time.After(time.Duration(p.pause.Load()))
	}
}

// MuteExisting drops all that the present connections send. New ones work.
func (p *Proxy) MuteExisting() { p.mutedThrough.Store(p.accepted.Load()) }

// MuteAll drops all that any connection sends, as if the machine had lost its power.
func (p *Proxy) MuteAll() { p.mutedThrough.Store(1 << 62) }

// Throttle carries at most this many bytes a second, in each direction of each connection.
func (p *Proxy) Throttle(rate int) { p.pause.Store(int64(time.Second) * (16 << 10) / int64(rate)) }
