package acme

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

var loopback = net.IPv4(127, 0, 0, 1)

func listen(t testing.TB) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// resolve runs a DNS server over TCP, as pebble asks, for which every name is loopback. It returns its address.
func resolve(t testing.TB) string {
	t.Helper()
	listener := listen(t)
	server := &dns.Server{Listener: listener, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		for _, q := range query.Question {
			if q.Qtype == dns.TypeA {
				reply.Answer = append(reply.Answer, &dns.A{
					Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET},
					A:   loopback,
				})
			}
		}
		_ = w.WriteMsg(reply) // Pebble reports an answer that does not come.
	})}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.ActivateAndServe() })
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

// forwarder stands for port 80 or 443, which pebble must know before any router has started.
type forwarder struct {
	port    int
	targets atomic.Pointer[[]string]
	turn    atomic.Uint32
}

func forward(t testing.TB) *forwarder {
	t.Helper()
	listener := listen(t)
	f := &forwarder{port: listener.Addr().(*net.TCPAddr).Port}
	f.targets.Store(new([]string))
	var working sync.WaitGroup
	working.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			working.Go(func() { f.pass(conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		working.Wait()
	})
	return f
}

func (f *forwarder) pass(from net.Conn) {
	defer from.Close()
	targets := *f.targets.Load()
	if len(targets) == 0 {
		return
	}
	to, err := net.DialTimeout("tcp", targets[int(f.turn.Add(1))%len(targets)], 10*time.Second)
	if err != nil {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(from, to)
		_ = from.Close()
	})
	_, _ = io.Copy(to, from)
	_ = to.Close()
	back.Wait()
}
