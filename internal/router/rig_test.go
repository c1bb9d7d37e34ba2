package router

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// testTimeout is long enough for anything on a loaded machine, and stands for "never" as a limit.
const testTimeout = time.Minute

type message = apiv1.WatchRoutesResponse

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(testTimeout):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func routed(name string, routes ...string) *apiv1.RoutedApp {
	a := &apiv1.RoutedApp{Name: name}
	for _, text := range routes {
		a.Routes = append(a.Routes, must(model.ParseRoute(text)))
	}
	return a
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// deadAddress refuses connections, and stays bound so that no other test can get its port.
func deadAddress(t testing.TB) string {
	_, address := boundSocket(t)
	return address
}

// silentAddress answers no SYN, like a machine that is gone: its backlog is full.
func silentAddress(t testing.TB) string {
	fd, address := boundSocket(t)
	if err := unix.Listen(fd, 0); err != nil {
		t.Fatal(err)
	}
	filler := must(net.Dial("tcp", address))
	t.Cleanup(func() { _ = filler.Close() })
	return address
}

func boundSocket(t testing.TB) (fd int, address string) {
	fd = must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { _ = unix.Close(fd) })
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	return fd, fmt.Sprint("127.0.0.1:", must(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port)
}

// backend is an instance that speaks HTTP/1.1 and h2c.
type backend struct {
	server  *http.Server
	address string
	open    atomic.Int64
}

func newBackend(t testing.TB, handler http.HandlerFunc) *backend {
	return backendOn(t, listen(), handler)
}

func backendOn(t testing.TB, listener net.Listener, handler http.HandlerFunc) *backend {
	b := &backend{address: listener.Addr().String()}
	b.server = &http.Server{
		Handler:   handler,
		Protocols: new(http.Protocols),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				b.open.Add(1)
			case http.StateClosed:
				b.open.Add(-1)
			default:
			}
		},
	}
	b.server.Protocols.SetHTTP1(true)
	b.server.Protocols.SetUnencryptedHTTP2(true)
	var serving sync.WaitGroup
	serving.Go(func() { _ = b.server.Serve(listener) })
	t.Cleanup(func() {
		_ = b.server.Close()
		serving.Wait()
	})
	return b
}

// rawBackend hands each connection to serve, for what net/http would never send.
func rawBackend(t testing.TB, serve func(net.Conn)) string {
	listener := listen()
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { _ = conn.Close() })()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
}

func echoes(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// testClient sends requests for web.test to a router.
type testClient struct {
	t       testing.TB
	address string
	client  *http.Client
}

func newTestClient(t testing.TB, address string, h2c bool) testClient {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true, MaxIdleConnsPerHost: 256}
	transport.Protocols.SetHTTP1(!h2c)
	transport.Protocols.SetUnencryptedHTTP2(h2c)
	t.Cleanup(transport.CloseIdleConnections)
	return testClient{t, address, &http.Client{Transport: transport}}
}

func (v testClient) request(method, path string, body io.Reader) *http.Request {
	ctx, cancel := context.WithTimeout(v.t.Context(), testTimeout)
	v.t.Cleanup(cancel)
	r := must(http.NewRequestWithContext(ctx, method, "http://"+v.address+path, body))
	r.Host = "web.test"
	return r
}

type reply struct {
	status          int
	body            string
	header, trailer http.Header
	err             error
}

func (r reply) String() string {
	if r.err != nil {
		return r.err.Error()
	}
	return fmt.Sprint(r.status, " ", strings.TrimSpace(r.body))
}

func replyOf(response *http.Response, err error) reply {
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(body), response.Header, response.Trailer, err}
}

func (v testClient) do(r *http.Request) reply { return replyOf(v.client.Do(r)) }

// open gives the response as soon as its headers have come.
func (v testClient) open(r *http.Request) http.Response {
	response, err := v.client.Do(r)
	if err != nil {
		v.t.Fatal(err)
	}
	v.t.Cleanup(func() { _ = response.Body.Close() })
	return *response
}

func (v testClient) get(path string) reply { return v.do(v.request(http.MethodGet, path, nil)) }

func (v testClient) post(body string) reply {
	return v.do(v.request(http.MethodPost, "/", strings.NewReader(body)))
}

func (v testClient) start(r *http.Request) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- v.do(r) }()
	return done
}

// rawConn is a client's bare connection.
type rawConn struct {
	*net.TCPConn
	reader *bufio.Reader
}

func (v testClient) dial(text string) rawConn {
	conn := must(net.Dial("tcp", v.address)).(*net.TCPConn)
	v.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	fmt.Fprint(conn, text)
	return rawConn{conn, bufio.NewReader(conn)}
}

func (w rawConn) reply() reply { return replyOf(http.ReadResponse(w.reader, nil)) }

// rig is a router whose table the test drives. It has the app web at web.test, and operation 1 counts its requests.
type rig struct {
	testClient
	table    *table
	frontend *frontend
	protocol model.Protocol
}

func newRig(t testing.TB, adjust ...func(*limits)) *rig {
	limits := defaultLimits()
	limits.drain = 0
	for _, change := range adjust {
		change(&limits)
	}
	listener := listen()
	r := &rig{testClient: newTestClient(t, listener.Addr().String(), false), table: newTable(limits)}
	loaded := make(chan struct{})
	close(loaded)
	r.frontend = newFrontend(r.table, loaded, limits, slog.New(slog.DiscardHandler))
	r.table.apply(&message{
		Apps:    []*apiv1.RoutedApp{routed("web", "web.test")},
		Tallies: []*apiv1.Tally{{Operation: 1, Apps: []string{"web"}}},
	})
	var serving sync.WaitGroup
	serving.Go(func() { _ = r.frontend.serve(listener) })
	t.Cleanup(func() {
		r.frontend.stop()
		serving.Wait()
		r.table.closeConnections()
	})
	return r
}

// eachWay runs a test for both protocols on both sides of the router.
func eachWay(t *testing.T, test func(*testing.T, *rig), adjust ...func(*limits)) {
	for _, from := range []string{"http1", "h2c"} {
		for _, to := range []model.Protocol{model.Protocol_PROTOCOL_HTTP1, model.Protocol_PROTOCOL_H2C} {
			t.Run(from+" to "+to.String(), func(t *testing.T) {
				r := newRig(t, adjust...)
				r.testClient, r.protocol = newTestClient(t, r.address, from == "h2c"), to
				test(t, r)
			})
		}
	}
}

// add gives web a target. Of idle targets, the one added first is chosen first.
func (r *rig) add(id, address string) {
	r.table.apply(&message{Targets: []*apiv1.Target{{App: "web", Id: id, Address: address, Protocol: r.protocol}}})
}

func (r *rig) drop(id string) {
	r.table.apply(&message{RemovedTargets: []*apiv1.TargetRef{{App: "web", Id: id}}})
}

func (r *rig) serve(handler http.HandlerFunc) *backend {
	b := newBackend(r.t, handler)
	r.add(b.address, b.address)
	return b
}

// settle waits until no request is in flight to a target.
func (r *rig) settle() {
	r.t.Helper()
	eventually(r.t, "no request is in flight", func() bool {
		for _, t := range r.table.entries {
			if t.inFlight.Load() > 0 {
				return false
			}
		}
		return len(r.table.confirmation().GetBusy()) == 0
	})
}

func (r *rig) expectCounts(served, failed uint64) {
	r.t.Helper()
	r.settle()
	count := r.table.confirmation().GetCounts()[0]
	equal(r.t, "served and failed", [2]uint64{count.GetServed(), count.GetFailed()}, [2]uint64{served, failed})
}

func (r *rig) awaitQueued(n int64) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(n, " requests are held"), func() bool { return r.frontend.queued.Load() == n })
}
