package control

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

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

// advance moves a draft one stage towards what is wanted, and returns it, or nil if it is to go. No router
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
			if !limited(c, now) {
				return nil
			}
			c.Chain, c.Key, c.Issuer, c.ExpiresAt, c.Ca, c.RenewAt = nil, nil, "", nil, "", nil
		}
		c.Stage, c.Challenge = stageUnused, nil
	}
	return c
}

// tended is what a host's record should become now, or nil.
func (c *Controller) tended(s *state.Snapshot, host string, pairs pairs, now time.Time) *model.Certificate {
	next, t := draft(s, host), HostTLS(s, host)
	if t != nil {
		pairs.take(s, next, t, now)
	}
	return advance(next, t != nil, next.Stage == stageServed && len(c.routers.Load().Behind(next.ChangedIn)) == 0, now)
}

// TendCertificates takes every step that is due at a snapshot, but for orders. It is to be called again after a
// change to a certificate or to an app with tls, and at the time that it returns unless that is zero.
func (c *Controller) TendCertificates(ctx context.Context, s *state.Snapshot) (again time.Time, err error) {
	hosts := set{}
	for app := range s.Apps() {
		for _, host := range app.SecureHosts() {
			hosts[host] = true
		}
	}
	for certificate := range s.Certificates() {
		hosts[certificate.Host] = true
	}
	var due []string
	now, read := c.writer.Now(), pairs{}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		switch next := c.tended(s, host, read, now); {
		case next == nil || !proto.Equal(next, s.Certificate(host)):
			due, again = append(due, host), now.Add(confirmationPoll)
		case next.Stage == stageServed:
			again = earlier(again, now.Add(confirmationPoll))
		case next.Stage == stageUnused && len(next.Chain) > 0:
			again = earlier(again, next.ExpiresAt.AsTime())
		case next.RetryAt.AsTime().After(now):
			again = earlier(again, next.RetryAt.AsTime())
		}
	}
	if len(due) == 0 {
		return again, nil
	}
	return again, c.writer.Do(ctx, func(tx *state.Tx) error {
		read := pairs{}
		for _, host := range due {
			if next := c.tended(tx.Snapshot, host, read, tx.Now); next != nil {
				putCertificate(tx, next)
			} else {
				tx.Delete(certificateItem(&model.Certificate{Host: host}))
			}
		}
		return nil
	})
}

// liveRouters lists the public ones, by name.
func liveRouters(s *state.Snapshot) []*model.Router {
	routers := slices.DeleteFunc(slices.Collect(s.Routers()), func(r *model.Router) bool {
		return r.Proxy || r.LostAt != 0
	})
	slices.SortStableFunc(routers, func(a, b *model.Router) int { return strings.Compare(a.Name, b.Name) })
	return routers
}

func takesHTTPS(r *model.Router) bool { return r.HttpsAddress != "" }
