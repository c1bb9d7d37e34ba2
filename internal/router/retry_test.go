package router

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func TestRefusedDialLeavesTheBodyIntact(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		for i := range 2 * maxSends {
			r.add(fmt.Sprint("dead", i), deadAddress(t))
		}
		var runs atomic.Int64
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			runs.Add(1)
			echoes(w, q)
		})
		body := pattern(1 << 20)
		equal(t, "the body came back", r.post(body).body == body, true)
		equal(t, "runs", runs.Load(), 1)
		equal(t, "the first was tried, and is avoided",
			r.table.entries["dead0"].targets[0].avoidUntil.Load() != nil, true)
		r.expectCounts(1, 0)
	})
}

func TestSilentMachineIsLeftBehind(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a dial's timeout")
	}
	r := newRig(t)
	r.add("silent", silentAddress(t))
	r.serve(echoes)
	equal(t, "reply", r.post("body").String(), "200 body")
	equal(t, "it was tried, and is avoided", r.table.entries["silent"].targets[0].avoidUntil.Load() != nil, true)
}

func TestPooledConnectionsToDeadInstances(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		var doomed []*backend
		for i := range 3 {
			// An address of its own, so that nothing else gets its port once it is dead.
			b := backendOn(t, must(net.Listen("tcp", fmt.Sprintf("127.77.0.%d:0", i+1))), echoes)
			r.add(b.address, b.address)
			doomed = append(doomed, b)
		}
		r.serve(echoes)
		for range 4 {
			equal(t, "reply", r.post("warm").String(), "200 warm")
			r.settle()
		}
		for _, b := range doomed {
			equal(t, "pooled connections", b.open.Load(), 1)
			_ = b.server.Close()
			eventually(t, "its sockets are closed", func() bool { return b.open.Load() == 0 })
		}
		for range 8 {
			equal(t, "POST", r.post("once").String(), "200 once")
			equal(t, "GET", r.get("/").status, 200)
		}
		r.expectCounts(20, 0)
	}, func(l *limits) { l.freshIdle, l.avoidAfterDial = testTimeout, 0 })
}

func TestOnlyIdempotentRequestsAreRepeated(t *testing.T) {
	small, large := pattern(replayBytes), pattern(4*replayBytes)
	for _, c := range []struct {
		name, method, body string
		streamed           bool
		crashes, runs      int64
		status             int
	}{
		{name: "GET", method: http.MethodGet, crashes: 2, runs: 3, status: 200},
		{name: "GET that crashes all", method: http.MethodGet, crashes: 9, runs: maxSends, status: 502},
		{name: "small PUT", method: http.MethodPut, body: small, crashes: 1, runs: 2, status: 200},
		{
			name:     "small streamed PUT",
			method:   http.MethodPut,
			body:     small,
			streamed: true,
			crashes:  2,
			runs:     3,
			status:   200,
		},
		{name: "large PUT", method: http.MethodPut, body: large, crashes: 1, runs: 1, status: 502},
		{name: "empty POST", method: http.MethodPost, crashes: 1, runs: 1, status: 502},
		{name: "POST", method: http.MethodPost, body: "x", crashes: 1, runs: 1, status: 502},
		{name: "streamed PATCH", method: http.MethodPatch, body: "x", streamed: true, crashes: 1, runs: 1, status: 502},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, r *rig) {
				var runs atomic.Int64
				r.serve(func(w http.ResponseWriter, q *http.Request) {
					body, _ := io.ReadAll(q.Body)
					if q.URL.Path != "/warm" && runs.Add(1) <= c.crashes {
						panic(http.ErrAbortHandler)
					}
					_, _ = w.Write(body)
				})
				// A reused connection and this header are what make http.Transport repeat a POST.
				r.get("/warm")
				r.settle()
				var body io.Reader = strings.NewReader(c.body)
				if c.streamed {
					body = io.MultiReader(body)
				}
				q := r.request(c.method, "/", body)
				q.Header.Set("Idempotency-Key", "k")
				got := r.do(q)
				equal(t, "status", got.status, c.status)
				equal(t, "runs", runs.Load(), c.runs)
				if c.status == http.StatusOK {
					equal(t, "the body came back", got.body == c.body, true)
					r.expectCounts(2, 0)
				} else {
					r.expectCounts(1, 1)
				}
			}, func(l *limits) { l.freshIdle = testTimeout })
		})
	}
}

func TestRepeatInTheMiddleOfAnUpload(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		starts := make(chan string, 2)
		var crashed atomic.Bool
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			start := make([]byte, 5)
			must(io.ReadFull(q.Body, start))
			starts <- string(start)
			if !crashed.Swap(true) {
				if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
					_ = conn.Close()
				}
				panic(http.ErrAbortHandler)
			}
			echoes(w, q)
		})
		source, feed := io.Pipe()
		done := r.start(r.request(http.MethodPut, "/", source))
		fmt.Fprint(feed, "start")
		equal(t, "both attempts got the start", receive(t, starts)+receive(t, starts), "startstart")
		rest := pattern(4 * replayBytes)
		fmt.Fprint(feed, rest)
		_ = feed.Close()
		equal(t, "the rest came back", receive(t, done).body == rest, true)
	})
}

func TestPOSTThatHTTP2RejectedIsSentElsewhere(t *testing.T) {
	for name, turnAway := range map[string]func(*http2.Framer) error{
		"refused": func(f *http2.Framer) error { return f.WriteRSTStream(1, http2.ErrCodeRefusedStream) },
		"GOAWAY":  func(f *http2.Framer) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) },
	} {
		r := newRig(t)
		r.protocol = model.Protocol_PROTOCOL_H2C
		var turned atomic.Bool
		r.add("unwilling", rawBackend(t, func(conn net.Conn) {
			must(io.ReadFull(conn, make([]byte, len(http2.ClientPreface))))
			framer := http2.NewFramer(conn, conn)
			_ = framer.WriteSettings()
			for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
				if frame.Header().Type == http2.FrameData && !turned.Swap(true) {
					_ = turnAway(framer)
				}
			}
		}))
		r.serve(echoes)
		equal(t, name, r.do(r.request(http.MethodPost, "/", io.MultiReader(strings.NewReader("call")))).String(),
			"200 call")
		equal(t, "it was turned away first", turned.Load(), true)
	}
}

func TestABrokenConnectionIsNotTakenForAGOAWAY(t *testing.T) {
	for _, err := range []error{
		io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, net.ErrClosed, context.Canceled,
		http2.StreamError{Code: http2.ErrCodeInternal},
	} {
		equal(t, fmt.Sprint("whether ", err, " allows a POST to be repeated"), wasRejected(err), false)
	}
}

func tellsConnection(w http.ResponseWriter, q *http.Request) { fmt.Fprint(w, q.RemoteAddr) }

func TestPOSTNeedsAFreshConnection(t *testing.T) {
	const fresh = 5 * time.Millisecond
	eachWay(t, func(t *testing.T, r *rig) {
		b := r.serve(tellsConnection)
		first := r.get("/").body
		r.settle()
		time.Sleep(2 * fresh)
		equal(t, "a GET's connection", r.get("/").body, first)
		r.settle()
		time.Sleep(2 * fresh)
		got := r.post("x")
		equal(t, "a POST went out on a new connection", got.status == 200 && got.body != first, true)
		eventually(t, "the stale one is closed", func() bool { return b.open.Load() == 1 })
	}, func(l *limits) { l.freshIdle, l.idle = fresh, testTimeout })

	eachWay(t, func(t *testing.T, r *rig) {
		r.serve(tellsConnection)
		first := r.post("x").body
		r.settle()
		equal(t, "the second POST's connection", r.post("x").body, first)
	}, func(l *limits) { l.freshIdle = testTimeout })
}

func TestBytesOnAnIdleConnectionAreNotAResponse(t *testing.T) {
	r := newRig(t)
	conns := make(chan net.Conn, 2)
	r.add("chatty", rawBackend(t, func(conn net.Conn) {
		must(conn.Read(make([]byte, 4096)))
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		conns <- conn
		_, _ = io.Copy(io.Discard, conn)
	}))
	equal(t, "status", r.get("/").status, 200)
	r.settle()
	fmt.Fprint(receive(t, conns), "HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")
	equal(t, "status", r.get("/").status, 200)
}

func TestConnectionsEndWithTheirTarget(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		began, finish := make(chan struct{}, 1), make(chan struct{})
		b := r.serve(func(w http.ResponseWriter, q *http.Request) {
			if q.URL.Path == "/long" {
				began <- struct{}{}
				<-finish
			}
			fmt.Fprint(w, "old")
		})
		long := r.start(r.request(http.MethodGet, "/long", nil))
		receive(t, began)
		equal(t, "reply", r.get("/").String(), "200 old")
		r.serve(says("new"))
		r.drop(b.address)
		equal(t, "reply", r.get("/").String(), "200 new")
		equal(t, "busy", fmt.Sprint(r.table.confirmation().GetBusy()), "["+b.address+"]")
		close(finish)
		equal(t, "the long request", receive(t, long).String(), "200 old")
		eventually(t, "its connections are closed", func() bool { return b.open.Load() == 0 })
		r.expectCounts(3, 0)
	}, func(l *limits) { l.idle = time.Hour })
}

func TestUnusedConnectionsAreClosed(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		b := r.serve(says("hi"))
		equal(t, "reply", r.get("/").String(), "200 hi")
		eventually(t, "the connection is closed", func() bool { return b.open.Load() == 0 })
	}, func(l *limits) { l.idle = 4 * time.Millisecond })
}

func TestHandoversUnderLoadAreClean(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		var ran sync.Map
		once := func(w http.ResponseWriter, q *http.Request) {
			body, _ := io.ReadAll(q.Body)
			if _, again := ran.LoadOrStore(string(body), true); again {
				t.Errorf("POST %s ran twice", body)
			}
			_, _ = w.Write(body)
		}
		old := r.serve(once)
		var sent atomic.Uint64
		var done atomic.Bool
		var load sync.WaitGroup
		for range 4 {
			load.Go(func() {
				for !done.Load() {
					number := fmt.Sprint(sent.Add(1))
					if got := r.post(number).String(); got != "200 "+number {
						t.Errorf("POST %s: %s", number, got)
					}
				}
			})
		}
		for range 10 {
			next, mark := newBackend(t, once), sent.Load()
			eventually(t, "requests flow", func() bool { return sent.Load() > mark+8 })
			r.table.apply(&message{
				Targets: []*apiv1.Target{{
					App:      "web",
					Id:       next.address,
					Address:  next.address,
					Protocol: r.protocol,
				}},
				RemovedTargets: []*apiv1.TargetRef{{App: "web", Id: old.address}},
			})
			eventually(t, "the old instance is idle", func() bool { return len(r.table.confirmation().GetBusy()) == 0 })
			_ = old.server.Close()
			old = next
		}
		done.Store(true)
		load.Wait()
		r.expectCounts(sent.Load(), 0)
	})
}
