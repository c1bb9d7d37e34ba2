package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

// forwardedHeader marks a call that a server has passed on, so that it is never passed on again. Its value says
// what authorizes the call: the caller's own token, or the server's certificate.
const (
	forwardedHeader = "Belay-Forwarded"
	forCaller       = "caller"
	forPeer         = "peer"
)

var errNotSent = errors.New("the leader took no connection")

// follow passes calls on to the leader at an address, until ctx ends.
func (s *server) follow(ctx context.Context, store *sqlstore.Postgres, address string) error {
	key := state.Key{Kind: state.KindAuthority}
	value, err := store.Read(ctx, key)
	if err != nil {
		return err
	}
	if value == nil {
		return errors.New("the leader has yet to make the certificate authority")
	}
	authority, err := s.key.OpenRecord(state.Row{Key: key, Value: value})
	if err != nil {
		return err
	}
	issuer, err := auth.NewIssuer(authority.(*model.Authority), s.Addresses)
	if err != nil {
		return err
	}

	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: electionTimeout}, Config: issuer.ClientConfig()}
	dialer.Config.NextProtos = []string{"h2"}
	f := forwarder{address: address, log: s.Log, transport: &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true,
		HTTP2: &http.HTTP2Config{SendPingTimeout: leaseTerm, PingTimeout: leaseTerm},
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", errNotSent, err)
			}
			return conn, nil
		},
	}}
	f.transport.Protocols.SetHTTP2(true)
	defer f.transport.CloseIdleConnections()
	s.dispatcher.set(&leader{
		ctx:        ctx,
		issuer:     issuer,
		api:        f.forwardHandler("", forCaller),
		bbs:        f.forwardHandler(peerBBS, forPeer),
		adminToken: f.adminToken,
	})
	<-ctx.Done()
	return nil
}

type forwarder struct {
	address   string
	transport *http.Transport
	log       *slog.Logger
}

func (f forwarder) forwardHandler(prefix, authorizedBy string) leaderHandler {
	errorLog := slog.NewLogLogger(f.log.Handler(), slog.LevelDebug)
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get(forwardedHeader) != "" {
			return false // Its sender thinks that this server leads, which it may be about to.
		}
		body := &untouchedBody{from: r.Body}
		answered := true
		(&httputil.ReverseProxy{
			Transport: f.transport, FlushInterval: -1, ErrorLog: errorLog,
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL = &url.URL{
					Scheme:   "https",
					Host:     f.address,
					Path:     prefix + r.URL.Path,
					RawQuery: p.Out.URL.RawQuery,
				}
				p.Out.Header.Set(forwardedHeader, authorizedBy)
				p.SetXForwarded()
				if p.Out.Body != nil {
					p.Out.Body = body
				}
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				answered = body.touched.Load() || !errors.Is(err, errNotSent)
				if answered {
					unavailable(w, r,
						"the leader went away during this call, so a change may or may not have been made")
				}
			},
		}).ServeHTTP(w, r)
		return answered
	}
}

// untouchedBody keeps a request's body open for the next leader, and knows whether any of it has gone.
type untouchedBody struct {
	from    io.ReadCloser
	touched atomic.Bool
}

func (b *untouchedBody) Read(p []byte) (int, error) {
	b.touched.Store(true)
	return b.from.Read(p)
}

func (b *untouchedBody) Close() error {
	if !b.touched.Load() {
		return nil
	}
	return b.from.Close()
}

func (f forwarder) adminToken(ctx context.Context, last string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	token, err := callPeer(ctx, f.transport, http.MethodPost, f.address+peerAdminToken, last)
	return string(token), err
}
