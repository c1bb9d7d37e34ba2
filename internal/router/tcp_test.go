package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// sparePort stays bound, so that no other test gets it, and yet can be listened on.
func sparePort(t *testing.T) int32 {
	fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { _ = syscall.Close(fd) })
	err := errors.Join(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: loopback.As4()}),
		syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	if err != nil {
		t.Fatal(err)
	}
	return int32(must(syscall.Getsockname(fd)).(*syscall.SockaddrInet4).Port)
}

// newPortRig is a rig whose visitor goes to a TCP route of web, in a public router or in a cell's proxy.
func newPortRig(t *testing.T, private bool, port int32, dir string, adjust ...func(*limits)) (*rig, *listeners) {
	limits := defaultLimits()
	limits.drain = 0
	limits.crashWait = testTimeout
	limits.sniffTimeout = testTimeout
	for _, change := range adjust {
		change(&limits)
	}
	r := &rig{testClient: newTestClient(t, fmt.Sprint("127.0.0.1:", port), false), table: newTable(limits)}
	r.table.isCellProxy = private
	loaded := make(chan struct{})
	close(loaded)
	r.frontend = newFrontend(r.table, loaded, limits, slog.New(slog.DiscardHandler))
	ls := newListeners(loopback, r.frontend)
	ls.socketSharer = must(openSocketSharer(dir, fmt.Sprintf("%p", ls), ls.listenerAt))
	var serving sync.WaitGroup
	if private {
		ls.sniffed = newChanListener(loopback)
		serving.Go(func() { _ = r.frontend.serve(ls.sniffed) })
	}
	r.table.apply(&message{
		Apps:    []*apiv1.RoutedApp{{Name: "web", Routes: []*model.Route{{TcpPort: port}}, Arriving: true}},
		Tallies: []*apiv1.Tally{{Operation: 1, Apps: []string{"web"}}},
	})
	ls.reconcile(nil)
	t.Cleanup(func() {
		ls.close()
		r.frontend.stop()
		serving.Wait()
		ls.goroutines.Wait()
		ls.socketSharer.close()
		r.table.closeConnections()
	})
	return r, ls
}

func bothKinds(t *testing.T, test func(*testing.T, *rig), adjust ...func(*limits)) {
	for name, private := range map[string]bool{"public": false, "private": true} {
		t.Run(name, func(t *testing.T) {
			r, _ := newPortRig(t, private, sparePort(t), t.TempDir(), adjust...)
			test(t, r)
		})
	}
}

// greets speaks first, and answers only once the client has said all.
func greets(t *testing.T, name string) string {
	return rawBackend(t, func(conn net.Conn) {
		fmt.Fprintln(conn, name)
		said, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "heard %s", said)
	})
}

func (w rawConn) line() string { return strings.TrimSpace(must(w.reader.ReadString('\n'))) }

func (w rawConn) finish() string {
	_ = w.CloseWrite()
	return string(must(io.ReadAll(w.reader)))
}

func (r *rig) busy() string { return strings.Join(r.table.confirmation().GetBusy(), " ") }

func TestHTTPIsKnownByItsFirstBytes(t *testing.T) {
	for want, openings := range map[sniffResult][]string{
		speaksHTTP: {"GET / HTTP/1.1\r\n", "POST http://a/b HTTP/1.0\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
			"GET /" + strings.Repeat("a", sniffBytes)},
		undecided: {"G", "P", "PRI * HTTP/2", "GET ", "GET /a", "GET /a HTT"},
		speaksOther: {
			"GET key\r\n", "GET /key\r\n", "get /", "PING", "*1\r\n$4\r\n", "AMQP\x00\x00\x09\x01",
			"\x16\x03\x01", "\x00",
			"OPTIONS / RTSP/1.0\r\n", "CONNECT a:1 HTTP/1.1\r\n",
		},
	} {
		for _, first := range openings {
			equal(t, fmt.Sprintf("%.30q", first), detectProtocol(first), want)
		}
	}
}

func TestAConnectionIsARequestInFlightUntilBothSidesHaveEnded(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig) {
		r.add("dead", deadAddress(t))
		r.add("old", greets(t, "old"))
		first := r.dial("")
		equal(t, "the greeting", first.line(), "old")
		r.add("new", greets(t, "new"))
		r.drop("old")
		equal(t, "busy", r.busy(), "old")
		equal(t, "a new connection", r.dial("\x00hello").finish(), "new\nheard \x00hello")
		fmt.Fprint(first, "GET / HTTP/1.1\r\n\r\n")
		equal(t, "the answer after a half-close", first.finish(), "heard GET / HTTP/1.1\r\n\r\n")
		r.expectCounts(2, 0)
	})
}

func TestAConnectionWaitsForAnInstanceThatIsArriving(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig) {
		r.add("old", deadAddress(t))
		r.drop("old")
		silent, eager := r.dial(""), r.dial("\x00")
		r.awaitQueued(2)
		r.add("new", greets(t, "new"))
		equal(t, "the greetings", silent.line()+eager.line(), "newnew")
	})
}

func TestAFailureReachesTheClientAsAReset(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig) {
		isReset := func() {
			t.Helper()
			conn, err := net.Dial("tcp", r.address)
			if err == nil {
				defer conn.Close()
				_, err = conn.Write([]byte{0})
				if err == nil {
					_, err = io.ReadAll(conn)
				}
			}
			equal(t, fmt.Sprint("whether ", err, " is a reset"), errors.Is(err, syscall.ECONNRESET), true)
		}
		r.add("dead", deadAddress(t))
		isReset()
		r.add("dying", rawBackend(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			reset(conn.(*net.TCPConn))
		}))
		isReset()
		r.expectCounts(1, 1)
	}, func(l *limits) { l.refusedWait = 0 })
}

func TestAClientThatIgnoresTheAppsEndDoesNotHoldIt(t *testing.T) {
	bothKinds(t, func(t *testing.T, r *rig) {
		r.add("old", rawBackend(t, func(conn net.Conn) { fmt.Fprint(conn, "bye") }))
		equal(t, "all that it said", string(must(io.ReadAll(r.dial("").reader))), "bye")
		r.drop("old")
		r.settle()
	}, func(l *limits) { l.linger = 0 })
}

func TestHTTPBetweenAppsGoesRequestByRequest(t *testing.T) {
	for _, proto := range []string{"HTTP/1.1", "HTTP/2.0"} {
		r, _ := newPortRig(t, true, sparePort(t), t.TempDir())
		r.testClient = newTestClient(t, r.address, proto == "HTTP/2.0")
		for _, name := range []string{"old", "new"} {
			r.add(name, newBackend(t, func(w http.ResponseWriter, q *http.Request) {
				fmt.Fprintln(w, name, q.Proto, q.Host, q.Header["X-Forwarded-For"])
			}).address)
			request := r.request(http.MethodPost, "/", nil)
			request.Host = "anything"
			request.Header.Set("X-Forwarded-For", "10.1.2.3")
			equal(t, "the answer", r.do(request).String(), fmt.Sprintf("200 %s %s anything [10.1.2.3]", name, proto))
			r.drop(name)
			r.settle()
		}
		r.expectCounts(2, 0)
	}
}

func TestAConnectionOnWhichNothingWasSaidHoldsNoInstance(t *testing.T) {
	r, _ := newPortRig(t, true, sparePort(t), t.TempDir())
	old := r.serve(says("old"))
	spare := r.dial("")
	eventually(t, "the old instance is asked whether it speaks first", func() bool { return old.open.Load() == 1 })
	next := r.serve(says("new"))
	r.drop(old.address)
	eventually(t, "it has moved", func() bool {
		return r.busy() == "" && old.open.Load() == 0 && next.open.Load() == 1
	})
	fmt.Fprint(spare, "GE")
	fmt.Fprint(spare, "T / HTTP/1.1\r\nHost: a\r\n\r\n")
	equal(t, "the answer", spare.reply().String(), "200 new")
	r.expectCounts(1, 0)
}

func TestAnotherProtocolThatBeginsLikeHTTPGetsThrough(t *testing.T) {
	r, _ := newPortRig(t, true, sparePort(t), t.TempDir(), func(l *limits) { l.sniffTimeout = 0 })
	r.add("only", rawBackend(t, func(conn net.Conn) { _, _ = io.Copy(conn, conn) }))
	equal(t, "the echo", must(r.dial("P").reader.ReadByte()), 'P')
}

func TestAnotherProcessOfTheDataFolderTakesTheSocketOver(t *testing.T) {
	port, dir := sparePort(t), t.TempDir()
	old, oldListeners := newPortRig(t, false, port, dir)
	old.add("a", greets(t, "through the old"))
	kept := old.dial("")
	equal(t, "the greeting", kept.line(), "through the old")

	_, untrusted := newPortRig(t, false, port, t.TempDir())
	equal(t, "why another folder's cannot listen", untrusted.retryUnbound()[port], "another program has that port")
	next, nextListeners := newPortRig(t, false, port, dir)
	equal(t, "the ports that the next cannot listen on", len(nextListeners.retryUnbound()), 0)
	next.add("a", greets(t, "through the next"))
	oldListeners.close()
	equal(t, "the greeting", next.dial("").line(), "through the next")
	equal(t, "the kept connection", kept.finish(), "heard ")
	oldListeners.awaitEmpty(context.Background())
}

func TestAMemberEndpointFollowsItsAddress(t *testing.T) {
	r, ls := newPortRig(t, true, sparePort(t), t.TempDir())
	port := sparePort(t)
	member := newTestClient(t, fmt.Sprint("127.0.0.1:", port), false)
	for _, name := range []string{"here", "there"} {
		ls.reconcile(map[int32]string{port: greets(t, name)})
		equal(t, "what it says", member.dial("GET / HTTP/1.1\r\n\r\n").finish(), name+"\nheard GET / HTTP/1.1\r\n\r\n")
	}
	ls.reconcile(nil)
	eventually(t, "the port is closed", func() bool {
		conn, err := net.Dial("tcp", member.address)
		if err == nil {
			_ = conn.Close()
		}
		return errors.Is(err, syscall.ECONNREFUSED)
	})
	r.expectCounts(0, 0)
}
