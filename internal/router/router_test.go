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
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
)

// cluster is a server that the test speaks for, with one router running against it.
type cluster struct {
	testClient
	// A nil message ends the stream.
	messages chan *message
	// refusal, unless it is zero, is the code with which every call fails.
	refusal atomic.Uint32
	refused atomic.Int64
	// unknown says that it has no record of the router, until that joins.
	unknown   atomic.Bool
	joined    atomic.Pointer[apiv1.JoinRouterRequest]
	confirmed atomic.Pointer[apiv1.ConfirmRequest]
	left      atomic.Pointer[apiv1.LeaveRouterRequest]

	ready, retire chan struct{}
	stop          context.CancelFunc
	done          chan error
}

func newCluster(t *testing.T, refusal connect.Code, limits limits, trusted ...netip.Prefix) *cluster {
	listener := listen()
	c := &cluster{
		testClient: newTestClient(t, listener.Addr().String(), false),
		messages:   make(chan *message, 1),
		ready:      make(chan struct{}),
		done:       make(chan error, 1),
	}
	c.refusal.Store(uint32(refusal))
	limits.leave = testTimeout
	_, handler := apiv1.NewRouterServiceHandler(c)
	api := newTestClient(t, newBackend(t, handler.ServeHTTP).address, true)

	c.retire = make(chan struct{})
	dir := t.TempDir()
	var ctx context.Context
	ctx, c.stop = context.WithCancel(t.Context())
	go func() {
		defer close(c.done)
		c.done <- run(ctx, Config{
			Client:   &client.Client{Routers: apiv1.NewRouterServiceClient(api.client, "http://"+api.address)},
			Listener: listener,
			Dir:      dir,
			Retire:   c.retire,
			Log:      slog.New(slog.DiscardHandler),
			Ready:    func() { close(c.ready) },

			TrustedProxies: trusted,
		}, limits)
	}()
	t.Cleanup(func() { _ = receive(t, c.done) })
	return c
}

func (c *cluster) refuse() error {
	if code := c.refusal.Load(); code != 0 {
		c.refused.Add(1)
		return connect.NewError(connect.Code(code), errors.New("the server says no"))
	}
	if c.unknown.Load() {
		return connect.NewError(connect.CodeFailedPrecondition, errors.New("there is no such router"))
	}
	return nil
}

func (c *cluster) JoinRouter(_ context.Context, r *apiv1.JoinRouterRequest) (*apiv1.JoinRouterResponse, error) {
	c.joined.Store(r)
	c.unknown.Store(false)
	return &apiv1.JoinRouterResponse{Joined: &apiv1.Position{History: "h", Seq: 1}}, c.refuse()
}

func (c *cluster) WatchRoutes(
	ctx context.Context, _ *apiv1.WatchRoutesRequest, stream *connect.ServerStream[message],
) error {
	if err := c.refuse(); err != nil {
		return err
	}
	for {
		select {
		case m := <-c.messages:
			if m == nil {
				return nil
			}
			if err := stream.Send(m); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *cluster) Confirm(_ context.Context, r *apiv1.ConfirmRequest) (*apiv1.ConfirmResponse, error) {
	if err := c.refuse(); err != nil {
		return nil, err
	}
	if last := c.confirmed.Swap(r); r.GetNumber() <= last.GetNumber() || r.GetId() != c.joined.Load().GetId() {
		c.t.Errorf("%v came after %v", r, last)
	}
	return &apiv1.ConfirmResponse{}, nil
}

func (c *cluster) LeaveRouter(_ context.Context, r *apiv1.LeaveRouterRequest) (*apiv1.LeaveRouterResponse, error) {
	c.left.Store(r)
	return &apiv1.LeaveRouterResponse{}, nil
}

// send sends a complete table, in which web has one target.
func (c *cluster) send(seq uint64, id string, b *backend) {
	c.messages <- &message{
		Position: &apiv1.Position{History: "h", Seq: seq},
		Complete: true,
		Apps:     []*apiv1.RoutedApp{routed("web", "web.test")},
		Targets:  []*apiv1.Target{{App: "web", Id: id, Address: b.address}},
		Tallies:  []*apiv1.Tally{{Operation: 7, Apps: []string{"web"}}},
	}
}

func (c *cluster) confirms(seq uint64, busy string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%d is confirmed with %q busy", seq, busy), func() bool {
		last := c.confirmed.Load()
		return last.GetApplied().GetSeq() == seq && strings.Join(last.GetBusy(), " ") == busy
	})
}

// slow is an instance that answers when it is told to.
func slow(t *testing.T) (b *backend, began, finish chan struct{}) {
	began, finish = make(chan struct{}, 1), make(chan struct{})
	return newBackend(t, func(w http.ResponseWriter, q *http.Request) {
		if q.Header.Get("Upgrade") != "" {
			upgrades(w, q)
			return
		}
		began <- struct{}{}
		select {
		case <-finish:
			fmt.Fprint(w, "slow")
		case <-q.Context().Done():
		}
	}), began, finish
}

func TestRequestsWaitForTheFirstTable(t *testing.T) {
	c := newCluster(t, connect.CodeUnavailable, defaultLimits())
	early := c.dial("GET / HTTP/1.1\r\nHost: web.test\r\n\r\n")
	eventually(t, "the router has tried to join again", func() bool { return c.refused.Load() > 1 })
	c.refusal.Store(0)
	c.send(1, "a", newBackend(t, says("hi")))
	receive(t, c.ready)
	equal(t, "reply", early.reply().String(), "200 hi")
	equal(t, "the address it joined with", c.joined.Load().GetAddress(), c.address)
}

func TestConfirmsAHandover(t *testing.T) {
	c := newCluster(t, 0, defaultLimits())
	old, began, finish := slow(t)
	c.send(1, "old", old)
	long := c.start(c.request(http.MethodGet, "/", nil))
	receive(t, began)
	c.send(2, "new", newBackend(t, says("new")))
	c.confirms(2, "old")
	equal(t, "reply", c.get("/").String(), "200 new")
	c.send(3, "old", old)
	c.confirms(3, "")
	c.messages <- &message{Position: &apiv1.Position{History: "h", Seq: 4}, RemovedApps: []string{"web"}}
	c.confirms(4, "old")
	close(finish)
	equal(t, "the long request", receive(t, long).String(), "200 slow")
	c.confirms(4, "")
	equal(t, "served", c.confirmed.Load().GetCounts()[0].GetServed(), 2)
}

func TestItConfirmsWithoutATable(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a heartbeat")
	}
	c := newCluster(t, 0, defaultLimits())
	eventually(t, "it confirms without a table", func() bool { return c.confirmed.Load() != nil })
	equal(t, "applied", c.confirmed.Load().GetApplied(), nil)
}

func TestRoutesWhileTheServersAreInTrouble(t *testing.T) {
	for _, code := range []connect.Code{connect.CodeUnavailable, connect.CodeResourceExhausted} {
		c := newCluster(t, 0, defaultLimits())
		c.send(1, "a", newBackend(t, says("a")))
		c.confirms(1, "")
		c.refusal.Store(uint32(code))
		c.messages <- nil
		eventually(t, "it has been refused", func() bool { return c.refused.Load() > 0 })
		equal(t, "reply", c.get("/").String(), "200 a")
		c.refusal.Store(0)
		c.send(2, "b", newBackend(t, says("b")))
		c.confirms(2, "")
		equal(t, "reply", c.get("/").String(), "200 b")
	}
}

func TestStopsWhenTheServersRejectIt(t *testing.T) {
	for _, code := range []connect.Code{connect.CodeFailedPrecondition, connect.CodeUnauthenticated} {
		c := newCluster(t, 0, defaultLimits())
		c.send(1, "a", newBackend(t, says("a")))
		c.confirms(1, "")
		c.refusal.Store(uint32(code))
		c.messages <- nil
		if err := receive(t, c.done); !errors.Is(err, errRejected) ||
			!strings.Contains(err.Error(), "the server says no") {
			t.Errorf("after %v it returned %v", code, err)
		}
	}
	err := receive(t, newCluster(t, connect.CodeUnauthenticated, defaultLimits()).done)
	equal(t, "error", fmt.Sprint(err),
		"the router cannot join: the server says no; check the server's address and this machine's token")
}

func TestJoinsAgainAndKeepsRoutingWhenTheServersHaveLostItsRecord(t *testing.T) {
	c := newCluster(t, 0, defaultLimits())
	c.send(100, "a", newBackend(t, says("a")))
	c.confirms(100, "")
	before := c.confirmed.Load().GetNumber()
	c.unknown.Store(true)
	c.messages <- nil
	c.confirms(0, "") // Its table is of a history that has gone.
	again := c.joined.Load()
	equal(t, "it says that it has joined before", again.GetJoined().GetSeq(), 1)
	equal(t, "it voids its confirmations", again.GetLastNumber() >= before, true)
	equal(t, "reply", c.get("/").String(), "200 a")

	// The stream that it has given up may yet take a message.
	b := newBackend(t, says("b"))
	eventually(t, "it has resynced", func() bool {
		c.send(5, "b", b)
		return c.confirmed.Load().GetApplied().GetSeq() == 5
	})
	equal(t, "reply", c.get("/").String(), "200 b")
}

func TestARetiringRouterClosesNothingUnderAClient(t *testing.T) { checkRetirement(t) }

func TestARetiringRouterClosesNothingUnderATrustedProxy(t *testing.T) {
	checkRetirement(t, netip.PrefixFrom(loopback, 32))
}

func checkRetirement(t *testing.T, trusted ...netip.Prefix) {
	const post = "POST / HTTP/1.1\r\nHost: web.test\r\nContent-Length: 2\r\n\r\nhi"
	limits := defaultLimits()
	limits.drain = 0
	c := newCluster(t, 0, limits, trusted...)
	old, _, _ := slow(t)
	c.send(1, "old", old)
	spare, tunnel := c.dial(""), c.dial(upgradeRequest)
	equal(t, "status", tunnel.reply().status, http.StatusSwitchingProtocols)
	c.send(2, "new", newBackend(t, echoes))
	c.confirms(2, "old")
	idle, h2c := c.dial(post), newTestClient(t, c.address, true)
	equal(t, "reply", idle.reply().String(), "200 hi")
	equal(t, "reply", h2c.post("hi").String(), "200 hi")

	close(c.retire)
	eventually(t, "it accepts no more", func() bool {
		conn, err := net.Dial("tcp", c.address)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
	for _, client := range []rawConn{idle, spare} {
		fmt.Fprint(client, post)
		equal(t, "the last reply", client.reply().String(), "200 hi")
		_, err := client.reader.ReadByte()
		equal(t, "what follows it", err, io.EOF)
	}
	equal(t, "the last reply", h2c.post("hi").String(), "200 hi")
	c.send(3, "newer", newBackend(t, echoes))
	c.confirms(3, "old")
	equal(t, "goodbye", c.left.Load(), nil)

	_ = tunnel.Close()
	equal(t, "error", receive(t, c.done), nil)
	equal(t, "failed", c.goodbye().GetFailed(), 0)
}

func TestStopFinishesRequestsBeforeItLeaves(t *testing.T) {
	limits := defaultLimits()
	limits.drain = time.Hour
	c := newCluster(t, 0, limits)
	old, began, finish := slow(t)
	c.send(1, "old", old)
	spare, tunnel := c.dial(""), c.dial(upgradeRequest)
	equal(t, "status", tunnel.reply().status, http.StatusSwitchingProtocols)
	long := c.start(c.request(http.MethodGet, "/", nil))
	receive(t, began)

	c.stop()
	for _, client := range []rawConn{tunnel, spare} {
		_, err := io.ReadAll(client.reader)
		equal(t, "the connection stayed open", os.IsTimeout(err), false)
	}
	c.send(2, "new", newBackend(t, says("new")))
	c.confirms(2, "old")
	equal(t, "goodbye", c.left.Load(), nil)

	close(finish)
	equal(t, "the long request", receive(t, long).String(), "200 slow")
	equal(t, "error", receive(t, c.done), nil)
	equal(t, "served", c.goodbye().GetServed(), 2)
}

// goodbye returns the operation's count in the router's last call.
func (c *cluster) goodbye() *apiv1.Count {
	eventually(c.t, "it has left", func() bool { return c.left.Load() != nil })
	return c.left.Load().GetCounts()[0]
}

func TestStopCutsRequestsThatOutlastIt(t *testing.T) {
	limits := defaultLimits()
	limits.drain = time.Millisecond
	c := newCluster(t, 0, limits)
	b, began, _ := slow(t)
	c.send(1, "a", b)
	long := c.start(c.request(http.MethodGet, "/", nil))
	receive(t, began)
	c.stop()
	equal(t, "error", receive(t, c.done), nil)
	equal(t, "the request was cut", receive(t, long).err != nil, true)
	equal(t, "failed", c.goodbye().GetFailed(), 1)
}

func TestStopBeforeItHasJoined(t *testing.T) {
	c := newCluster(t, connect.CodeUnavailable, defaultLimits())
	eventually(t, "it has been refused", func() bool { return c.refused.Load() > 0 })
	c.stop()
	equal(t, "error", receive(t, c.done), nil)
}
