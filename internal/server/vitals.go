package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/server/api"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/sqlstore"
)

// This file has what servers tell `belay doctor` of themselves and their database.

const (
	// peerVitals is the one call that a follower answers itself.
	peerVitals  = peerPrefix + "vitals"
	peerTimeout = 3 * time.Second
)

func (s *server) vitals(ctx context.Context) *apiv1.Vitals {
	v := vitals.Collect(ctx, nil, s.Dir)
	v.Expiries = s.expiries()
	return v
}

func (s *server) expiries() (all []*apiv1.Expiry) {
	add := func(kind apiv1.ExpiryKind, at time.Time) {
		all = append(all, &apiv1.Expiry{Kind: kind, ExpiresAt: timestamppb.New(at)})
	}
	if i := s.issuer.Load(); i != nil {
		add(apiv1.ExpiryKind_EXPIRY_KIND_AUTHORITY, i.Authority.NotAfter)
		if own, err := i.Certificate(nil); err == nil {
			add(apiv1.ExpiryKind_EXPIRY_KIND_API, firstExpiry(own.Certificate[:1]))
		}
	}
	if s.BBS != nil {
		add(apiv1.ExpiryKind_EXPIRY_KIND_BBS, firstExpiry(s.BBS.TLS.certificate.Certificate))
		add(apiv1.ExpiryKind_EXPIRY_KIND_BBS_AUTHORITY, lastExpiry(s.BBS.TLS.authority))
	}
	return all
}

// firstExpiry is when a chain stops working.
func firstExpiry(chain [][]byte) (first time.Time) {
	for _, der := range chain {
		if c, err := x509.ParseCertificate(der); err == nil {
			first = model.Earlier(first, c.NotAfter)
		}
	}
	return first
}

// lastExpiry is when a bundle of authorities does. In a rotation it has the old one beside the new.
func lastExpiry(bundle []byte) (last time.Time) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if end := firstExpiry([][]byte{block.Bytes}); end.After(last) {
			last = end
		}
	}
	return last
}

// withVitals answers the leader's question before the dispatcher would pass it back there.
func (s *server) withVitals(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != peerVitals || !fromPeer(r) {
			next.ServeHTTP(w, r)
			return
		}
		answer, _ := proto.Marshal(s.vitals(r.Context())) // Its texts are valid.
		w.Header().Set("Content-Type", "application/proto")
		_, _ = w.Write(answer)
	})
}

// serverReports is what the API asks about the servers and the store, while this server leads.
func (s *server) serverReports(store database, own *auth.Issuer) api.ServerReports {
	return func(ctx context.Context) ([]*apiv1.Examined, *apiv1.Database) {
		v := s.vitals(ctx)
		servers := []*apiv1.Examined{{
			Part:    apiv1.Part_PART_SERVER,
			Name:    s.Addresses[0],
			Version: v.GetVersion(),
			Vitals:  v,
			Skew:    &apiv1.Skew{},
		}}
		shared, ok := store.(leaderStore)
		if !ok {
			return servers, nil
		}
		var asking sync.WaitGroup
		defer asking.Wait()
		if others := s.others.Load(); others != nil {
			for _, address := range *others {
				peer := &apiv1.Examined{Part: apiv1.Part_PART_SERVER, Name: address}
				servers = append(servers, peer)
				asking.Go(func() { reportPeer(ctx, own.ClientConfig(), peer) })
			}
		}
		return servers, reportDatabase(ctx, shared.Postgres)
	}
}

func reportPeer(ctx context.Context, config *tls.Config, peer *apiv1.Examined) {
	asked := time.Now()
	v, err := askPeer(ctx, config, peer.GetName())
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		peer.Silence = "it does not answer the leader"
	case err != nil:
		peer.Silence = "the leader cannot ask it: " + err.Error()
	default:
		peer.Vitals = v
		peer.Version = v.GetVersion()
		peer.Skew = vitals.Skew(asked, v.GetClock(), time.Now())
	}
}

func askPeer(ctx context.Context, config *tls.Config, address string) (*apiv1.Vitals, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true, TLSHandshakeTimeout: 2 * peerTimeout}
	data, err := callPeer(ctx, transport, http.MethodGet, address+peerVitals, "")
	v := new(apiv1.Vitals)
	return v, cmp.Or(err, proto.Unmarshal(data, v))
}

func reportDatabase(ctx context.Context, store *sqlstore.Postgres) *apiv1.Database {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	asked := time.Now()
	d, err := store.Durability(ctx)
	if err != nil {
		return &apiv1.Database{Name: store.String(), Problem: err.Error(), Unreachable: !sqlstore.PermissionDenied(err)}
	}
	now := timestamppb.New(d.Now)
	return &apiv1.Database{
		Name:                     store.String(),
		Skew:                     vitals.Skew(asked, &apiv1.Clock{Asked: now, Answered: now}, time.Now()),
		Fsync:                    d.Fsync,
		FullPageWrites:           d.FullPageWrites,
		SynchronousCommit:        d.SynchronousCommit,
		DefaultSynchronousCommit: d.DefaultSynchronousCommit,
		SynchronousStandbyNames:  d.SynchronousStandbyNames,
		Standbys:                 d.Standbys,
	}
}
