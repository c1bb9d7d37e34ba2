package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/belay-run/belay/test/app/steer"
	"github.com/belay-run/belay/test/cluster"
)

func withTimeout(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*cluster.Patience)
	t.Cleanup(cancel)
	return ctx
}

func TestWebSocketsOutlastOtherAppsAndGetTheDrainTimeout(t *testing.T) {
	const drainTimeout = 4 * time.Second
	c, up := oneMachine(t)
	chat, other := c.App("chat", 1), c.App("other", 1)
	chat.DrainTimeout = drainTimeout.String()
	c.Apply(chat, other)
	old := c.Settled("chat", 1)[0]

	ctx, client := withTimeout(t), &http.Client{Transport: up.Transport()}
	sockets := make([]*websocket.Conn, 100)
	for i := range sockets {
		//nolint:bodyclose // Dial keeps the body.
		conn, _, err := websocket.Dial(ctx, chat.URL("/socket"), &websocket.DialOptions{HTTPClient: client})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.CloseNow() })
		sockets[i] = conn
	}

	other.Routes = []string{"chat.test/other"}
	c.Apply(other.Next())
	c.Run("scale", "other", "2")
	c.Run("delete", "other")
	for i, conn := range sockets {
		if err := echo(ctx, conn, fmt.Sprint("socket ", i)); err != nil {
			t.Fatalf("socket %d, after another app changed: %v", i, err)
		}
	}

	// One socket talks to the last, and the others are idle.
	closed := make([]time.Time, len(sockets))
	var readers sync.WaitGroup
	for i, conn := range sockets {
		readers.Go(func() {
			for i == 0 && echo(ctx, conn, "still here") == nil {
				time.Sleep(50 * time.Millisecond)
			}
			_, _, _ = conn.Read(ctx)
			closed[i] = time.Now()
		})
	}
	c.Apply(chat.Next())
	equal(t, "the revision that takes new requests", up.Get(chat.URL("/")).Revision, 2)
	unrouted := c.AwaitEvent("instance.retiring", old.ID).Time
	unroutedBeforeSignal(t, c, old)
	readers.Wait()
	if ctx.Err() != nil {
		t.Fatal("a socket stayed open after its instance had gone")
	}
	for i, at := range closed {
		if got := at.Sub(unrouted); got < drainTimeout || got >= time.Minute {
			t.Fatalf("socket %d closed %s after its instance was unrouted, with a drain_timeout of %s",
				i, got, drainTimeout)
		}
	}
}

func echo(ctx context.Context, conn *websocket.Conn, text string) error {
	if err := conn.Write(ctx, websocket.MessageText, []byte(text)); err != nil {
		return err
	}
	_, got, err := conn.Read(ctx)
	if err == nil && string(got) != text {
		return fmt.Errorf("the echo of %q is %q", text, got)
	}
	return err
}

func TestGRPCCallsAndStreamsGoOnThroughADeploy(t *testing.T) {
	c, up := oneMachine(t)
	api := c.App("api", 1)
	c.Apply(api)
	old := c.Settled("api", 1)[0]
	dial := func(host string) grpc_health_v1.HealthClient {
		conn, err := grpc.NewClient("passthrough:///"+up.HTTP,
			grpc.WithAuthority(host), grpc.WithNoProxy(), grpc.WithDisableRetry(),
			grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return grpc_health_v1.NewHealthClient(conn)
	}
	ctx, health, request := withTimeout(t), dial("api.test"), &grpc_health_v1.HealthCheckRequest{Service: "api"}

	_, err := health.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "unknown"})
	equal(t, "the app's own error", status.Code(err), codes.NotFound)
	_, err = dial("nobody.test").Check(ctx, request)
	equal(t, "the error for an unknown host", status.Code(err), codes.Unimplemented)

	watching, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stream, err := health.Watch(watching, request)
	if err != nil {
		t.Fatal(err)
	}
	if update, err := stream.Recv(); update.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Fatalf("the stream began with %v, %v", update, err)
	}

	deploy := c.Start("apply", "-f", c.Manifest(api.Next()))
	for calls := 0; calls < 50 || deploy.Running(); calls++ {
		if answer, err := health.Check(ctx, request); answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Fatalf("call %d: %v, %v", calls, answer, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
	deploy.Exits(0)

	// The stream is a request in flight, so it keeps the old instance until it ends.
	c.Run("status", "api").Says("requests in flight to the old instance")
	undisturbed(t, c, old)
	hangUp()
	unroutedBeforeSignal(t, c, old)
}

// clients returns a transport for each protocol that the router speaks to clients.
func clients(router *cluster.Daemon) map[string]*http.Transport {
	h2c := router.Transport()
	h2c.Protocols = new(http.Protocols)
	h2c.Protocols.SetUnencryptedHTTP2(true)
	return map[string]*http.Transport{"HTTP/1.1": router.Transport(), "HTTP/2.0": h2c}
}

func TestRequestsAndStreamsPassBetweenAnyTwoProtocols(t *testing.T) {
	c, up := oneMachine(t)
	one, two := c.App("one", 1), c.App("two", 1)
	two.Protocol = "h2c"
	c.Apply(one, two)

	for appSpeaks, app := range map[string]cluster.App{"HTTP/1.1": one, "HTTP/2.0": two} {
		for clientSpeaks, transport := range clients(up) {
			way := clientSpeaks + " to " + appSpeaks
			const target = "/a%2Fb/c?x=%20&y"
			response := send(t, transport, app.URL(target), http.Header{ //nolint:bodyclose // send does.
				"X-Forwarded-For": {"192.0.2.1"}, "X-Forwarded-Proto": {"https"}, "X-Forwarded-Host": {"bank.test"},
				"X-Real-Ip": {"192.0.2.1"}, "Forwarded": {"for=192.0.2.1"}, "X-Kept": {"one", "two"},
				"User-Agent": {"e2e"}, "Accept-Encoding": {"identity"},
			})
			var answer steer.Answer
			if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
				t.Fatalf("%s: status %d: %v", way, response.StatusCode, err)
			}
			equal(t, way+": protocols", response.Proto+" to "+answer.Proto, way)
			equal(t, way+": host and target", answer.Host+answer.URI, app.Routes[0]+target)
			equal(t, way+": headers", answer.Header, http.Header{
				"X-Forwarded-For":   {"127.0.0.1"},
				"X-Forwarded-Proto": {"http"},
				"X-Forwarded-Host":  {app.Routes[0]},
				"X-Real-Ip":         {"127.0.0.1"},
				"X-Kept":            {"one", "two"},
				"User-Agent":        {"e2e"},
				"Accept-Encoding":   {"identity"},
			})

			// The app sends its last line only once the client has had the first.
			c.Set(steer.Hold, app.Name)
			response = send(t, transport, app.URL("/stream"), http.Header{}) //nolint:bodyclose // send does.
			lines := bufio.NewReader(response.Body)
			first, _ := lines.ReadString('\n')
			c.Clear(steer.Hold, app.Name)
			rest, err := io.ReadAll(lines)
			if err != nil {
				t.Errorf("%s: %v", way, err)
			}
			equal(t, way+": the stream and its trailer", []string{first, string(rest), response.Trailer.Get("Lines")},
				[]string{"first\n", "last\n", "2"})
		}
	}
}

// send makes a GET, whose body is closed when the test ends.
func send(t *testing.T, transport http.RoundTripper, url string, header http.Header) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(withTimeout(t), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header = header
	response, err := transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}
