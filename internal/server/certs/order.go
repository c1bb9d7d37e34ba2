package certs

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/certs/keypair"
	"github.com/belay-run/belay/internal/server/state"
)

// This file says when a certificate is to be ordered, and stores what comes of it.

// OrderTime says when a host with `tls: auto` needs its next order. The zero time is at once.
func OrderTime(c *model.Certificate, with Account, now time.Time) time.Time {
	switch {
	case c.RetryAt != nil && c.Tried == with.String() && !datedInFuture(c, now):
		return c.RetryAt.AsTime()
	case c.Ca == "" || c.Problem != "" || with.URL != "" && with.URL != c.Ca:
		return allowedAt(failuresWith(c, with.String(), now), 1)
	default:
		return c.RenewAt.AsTime()
	}
}

// SetChallenge has every router answer a CA's challenge for a host, and returns once they all would.
func (store Store) SetChallenge(ctx context.Context, host string, challenge *model.Challenge) error {
	seq, err := state.Ask(ctx, store.Writer, func(tx *state.Tx) (uint64, error) {
		if !HostTLS(tx.Snapshot, host).GetAuto() {
			return 0, refusal.Conflict("%s no longer has tls: auto", host)
		}
		c := editable(tx.Snapshot, host)
		c.Challenge = challenge
		putCertificate(tx, c)
		return c.ChangedIn, nil
	})
	poll := time.NewTicker(confirmationPoll)
	defer poll.Stop()
	for err == nil && len(store.Routers().Behind(seq)) > 0 {
		select {
		case <-poll.C:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

// RecordIssued stores what an order has brought, unless the host has switched to secrets meanwhile. It may be repeated.
func (store Store) RecordIssued(ctx context.Context, host string, with Account, pair keypair.Pair) error {
	return store.Writer.Do(ctx, func(tx *state.Tx) error {
		if len(HostTLS(tx.Snapshot, host).Secrets()) > 0 {
			return nil
		}
		c := editable(tx.Snapshot, host)
		setPair(c, pair)
		c.Ca, c.Tried = with.URL, with.String()
		c.Challenge, c.OrderFailures = nil, nil
		c.RenewAt = timestamppb.New(tx.Now.Add(pair.Leaf.NotAfter.Sub(tx.Now) / 3 * 2))
		putCertificate(tx, c)
		return nil
	})
}

// RecordFailure stores why, and when to try again. The host keeps whatever certificate it has.
func (store Store) RecordFailure(ctx context.Context, host string, with Account, failed FailedOrder) error {
	return store.Writer.Do(ctx, func(tx *state.Tx) error {
		if !HostTLS(tx.Snapshot, host).GetAuto() {
			return nil
		}
		c := editable(tx.Snapshot, host)
		recordFailure(c, with, failed, tx.Now)
		putCertificate(tx, c)
		emitCertificateEvent(tx, host, "certificate.failed", fmt.Sprintf("%s: %s", host, failed.Why))
		return nil
	})
}

// RenewEarly brings the renewal of a certificate forward, as its CA asks before it revokes one.
func (store Store) RenewEarly(ctx context.Context, of *model.Certificate, at time.Time) error {
	return store.Writer.Do(ctx, func(tx *state.Tx) error {
		if c := editable(tx.Snapshot, of.Host); bytes.Equal(c.Chain, of.Chain) {
			c.RenewAt = timestamppb.New(at)
			putCertificate(tx, c)
		}
		return nil
	})
}
