package router

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

// pipeEnd is a connection in memory, so that its timeouts follow the simulated clock.
type pipeEnd struct {
	net.Conn
	peer string
}

func (p pipeEnd) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(p.peer))
}

func TestIdleConnectionsOfATrustedProxyOutlastTenMinutes(t *testing.T) {
	example := httptest.NewTLSServer(nil)
	example.Close()
	for name, way := range map[string]struct {
		scheme string
		major  int
	}{"http1": {"http", 1}, "h2c": {"http", 2}, "http1 over TLS": {"https", 1}, "http2 over TLS": {"https", 2}} {
		t.Run(name, func(t *testing.T) {
			for peer, idle := range map[string]time.Duration{
				"10.0.0.1:1":  620 * time.Second,
				"192.0.2.9:1": 180 * time.Second,
			} {
				synctest.Test(t, func(t *testing.T) {
					loaded := make(chan struct{})
					close(loaded)
					f := newFrontend(newTable(defaultLimits()), loaded, defaultLimits(), slog.New(slog.DiscardHandler))
					f.trust(tenNet)
					in := newChanListener(loopback)
					var listener net.Listener = in
					if way.scheme == "https" {
						listener = tls.NewListener(in, &tls.Config{
							Certificates: example.TLS.Certificates,
							NextProtos:   []string{"h2", "http/1.1"},
						})
					}
					go func() { _ = f.serve(listener) }()
					defer f.stop()

					dials := 0
					transport := &http.Transport{
						Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
						DialContext: func(context.Context, string, string) (net.Conn, error) {
							dials++
							client, server := net.Pipe()
							in.put(pipeEnd{server, peer})
							return client, nil
						},
					}
					transport.Protocols.SetHTTP1(way.major == 1)
					transport.Protocols.SetHTTP2(way.major == 2)
					transport.Protocols.SetUnencryptedHTTP2(way.major == 2)
					defer transport.CloseIdleConnections()
					dialsAfter := func(pause time.Duration) int {
						time.Sleep(pause)
						request := must(http.NewRequestWithContext(t.Context(), http.MethodGet,
							way.scheme+"://web.test/", nil))
						response, err := transport.RoundTrip(request)
						equal(t, "status", replyOf(response, err).status, http.StatusNotFound)
						equal(t, "the version of HTTP", response.ProtoMajor, way.major)
						return dials
					}
					equal(t, peer+" at first", dialsAfter(0), 1)
					equal(t, peer+" just before the timeout", dialsAfter(idle-time.Second), 1)
					equal(t, peer+" just after the timeout", dialsAfter(idle+time.Second), 2)
				})
			}
		})
	}
}
