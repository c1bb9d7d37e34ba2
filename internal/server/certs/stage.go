package certs

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/lifecycle"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// This file takes certificates into use and out of it.

const (
	stageUnused      = model.CertificateStage_CERTIFICATE_STAGE_UNSPECIFIED
	stageServed      = model.CertificateStage_CERTIFICATE_STAGE_SERVED
	stageRedirecting = model.CertificateStage_CERTIFICATE_STAGE_REDIRECTING

	// confirmationPoll is how often routers' confirmations are looked at while a certificate waits for them.
	// They make no commit, so no watch would tell of them.
	confirmationPoll = 20 * time.Millisecond
)

// advance moves a record one stage towards what is wanted, and returns it, or nil if it is to go. No router
// redirects to a certificate that another may lack, so each step waits until all have confirmed the last.
// An ordered one is kept until it expires, since CAs limit how often a host may have a new one. Its failures are
// kept for as long as they count.
func advance(c *model.Certificate, wanted, confirmed bool, now time.Time) *model.Certificate {
	switch {
	case wanted && c.Stage == stageUnused && len(c.Chain) > 0, !wanted && c.Stage == stageRedirecting:
		c.Stage = stageServed
	case wanted && c.Stage == stageServed && confirmed:
		c.Stage = stageRedirecting
	case !wanted && (c.Stage == stageUnused || confirmed):
		if c.Ca == "" || !now.Before(c.ExpiresAt.AsTime()) {
			if !rateLimited(c, now) {
				return nil
			}
			c.Chain, c.Key = nil, nil
			c.Issuer, c.Ca = "", ""
			c.ExpiresAt, c.RenewAt = nil, nil
		}
		c.Stage, c.Challenge = stageUnused, nil
	}
	return c
}

// next returns what a host's record should become now, or nil if it is to be removed.
func next(
	s *state.Snapshot, routers lifecycle.Routers, host string, pairs pairCache, now time.Time,
) *model.Certificate {
	c := editable(s, host)
	tls := HostTLS(s, host)
	if tls != nil {
		pairs.load(s, c, tls, now)
	}
	confirmed := c.Stage == stageServed && len(routers.Behind(c.ChangedIn)) == 0
	return advance(c, tls != nil, confirmed, now)
}

// Reconcile takes every step that is due at a snapshot, except orders. Call it again after a change to a certificate
// or to an app with tls, and at the time that it returns unless that is zero.
func (store Store) Reconcile(ctx context.Context, s *state.Snapshot) (again time.Time, err error) {
	var hosts, due []string
	for app := range s.Apps() {
		hosts = append(hosts, app.SecureHosts()...)
	}
	for certificate := range s.Certificates() {
		hosts = append(hosts, certificate.Host)
	}
	slices.Sort(hosts)
	now := store.Writer.Now()
	pairs := pairCache{}
	for _, host := range slices.Compact(hosts) {
		switch c := next(s, store.Routers(), host, pairs, now); {
		case c == nil || !proto.Equal(c, s.Certificate(host)):
			due = append(due, host)
			again = now.Add(confirmationPoll)
		case c.Stage == stageServed:
			again = model.Earlier(again, now.Add(confirmationPoll))
		case c.Stage == stageUnused && len(c.Chain) > 0:
			again = model.Earlier(again, c.ExpiresAt.AsTime())
		case c.RetryAt.AsTime().After(now):
			again = model.Earlier(again, c.RetryAt.AsTime())
		}
	}
	if len(due) == 0 {
		return again, nil
	}
	return again, store.Writer.Do(ctx, func(tx *state.Tx) error {
		pairs := pairCache{}
		for _, host := range due {
			if c := next(tx.Snapshot, store.Routers(), host, pairs, tx.Now); c != nil {
				putCertificate(tx, c)
			} else {
				tx.Delete(certificateItem(&model.Certificate{Host: host}))
			}
		}
		return nil
	})
}
