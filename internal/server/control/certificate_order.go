package control

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/certs/keypair"
	"github.com/belay-run/belay/internal/server/state"
)

// This file says when a certificate is to be ordered, and stores what comes of it.

// chosenCAFile lies among certmagic's files, whose paths all have a folder.
const chosenCAFile = "chosen-ca"

// Account is with whom certificates are ordered.
type Account struct {
	// URL is the CA's directory.
	URL, Email string
}

func (a Account) String() string { return a.URL + " " + a.Email }

// Validate accepts an empty URL or address too. Its errors name the flags.
func (a Account) Validate() error {
	const longest = 512
	u, err := url.Parse(a.URL)
	if a.URL != "" && (err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || len(a.URL) > longest) {
		return errors.New("--acme-url: give the https:// URL of a CA's directory, with no user or password in it")
	}
	if parsed, err := mail.ParseAddress(a.Email); a.Email != "" &&
		(err != nil || parsed.Address != a.Email || len(a.Email) > longest) {
		return fmt.Errorf("--acme-email: %s is not an address such as ops@example.com", model.Quote(a.Email))
	}
	return nil
}

// Ordering is what the routers bring to an order.
type Ordering struct {
	Account
	// HTTP and HTTPS say whether a live router takes that.
	HTTP, HTTPS bool

	// chosen is the last URL that a flag gave, though the process that had it may be away.
	chosen string
}

// OrderingAt fills in what the leader's own flags leave open from those of the routers.
func OrderingAt(s *state.Snapshot, own Account) Ordering {
	o := Ordering{Account: own, chosen: string(s.AcmeFile(chosenCAFile).GetFile())}
	for _, r := range liveRouters(s) {
		o.URL, o.Email = cmp.Or(o.URL, r.AcmeUrl), cmp.Or(o.Email, r.AcmeEmail)
		o.HTTP, o.HTTPS = o.HTTP || r.Address != "", o.HTTPS || takesHTTPS(r)
	}
	return o
}

// For settles a host's CA where no flag names one now. Giving an address is how an operator agrees to the public
// CA's terms, but that CA is only for a cluster that has never had another: it would publish private names.
func (o Ordering) For(c *model.Certificate, public string) Ordering {
	if o.URL == "" && o.Email != "" {
		o.URL = cmp.Or(o.chosen, c.Ca, public)
	}
	return o
}

// RememberCA stores the URL that the flags give at a snapshot, if it is a new one.
func (c *Controller) RememberCA(ctx context.Context, s *state.Snapshot, own Account) error {
	if o := OrderingAt(s, own); o.URL != "" && o.URL != o.chosen {
		return c.PutAcmeFile(ctx, chosenCAFile, []byte(o.URL))
	}
	return nil
}

// OrderTime says when a host with `tls: auto` needs its next order. The zero time is at once.
func OrderTime(c *model.Certificate, with Account, now time.Time) time.Time {
	switch {
	case c.RetryAt != nil && c.Tried == with.String() && !datedAhead(c, now):
		return c.RetryAt.AsTime()
	case c.Ca == "" || c.Problem != "" || with.URL != "" && with.URL != c.Ca:
		return allowedAt(failuresWith(c, with.String(), now), 1)
	default:
		return c.RenewAt.AsTime()
	}
}

// SetChallenge has every router answer a CA's challenge for a host, and returns once they all would.
func (c *Controller) SetChallenge(ctx context.Context, host string, challenge *model.Challenge) error {
	seq, err := Ask(ctx, c, func(tx *state.Tx) (uint64, error) {
		if !HostTLS(tx.Snapshot, host).GetAuto() {
			return 0, refuse(Conflict, "%s no longer has tls: auto", host)
		}
		next := draft(tx.Snapshot, host)
		next.Challenge = challenge
		putCertificate(tx, next)
		return next.ChangedIn, nil
	})
	poll := time.NewTicker(confirmationPoll)
	defer poll.Stop()
	for err == nil && len(c.routers.Load().Behind(seq)) > 0 {
		select {
		case <-poll.C:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

// Issued stores what an order has brought, unless the host has taken to secrets meanwhile. It may be repeated.
func (c *Controller) Issued(ctx context.Context, host string, with Account, pair keypair.Pair) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		if len(HostTLS(tx.Snapshot, host).Secrets()) > 0 {
			return nil
		}
		next := draft(tx.Snapshot, host)
		setPair(next, pair)
		next.Ca, next.Tried, next.Challenge, next.OrderFailures = with.URL, with.String(), nil, nil
		next.RenewAt = timestamppb.New(tx.Now.Add(pair.Leaf.NotAfter.Sub(tx.Now) / 3 * 2))
		putCertificate(tx, next)
		return nil
	})
}

// OrderFailed stores why, and when to try again. The host keeps whatever certificate it has.
func (c *Controller) OrderFailed(ctx context.Context, host string, with Account, failed FailedOrder) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		if !HostTLS(tx.Snapshot, host).GetAuto() {
			return nil
		}
		next := draft(tx.Snapshot, host)
		noteFailure(next, with, failed, tx.Now)
		putCertificate(tx, next)
		announceCertificate(tx, host, "certificate.failed", fmt.Sprintf("%s: %s", host, failed.Why))
		return nil
	})
}

// RenewEarly brings the renewal of a certificate forward, as its CA asks before it revokes one.
func (c *Controller) RenewEarly(ctx context.Context, of *model.Certificate, at time.Time) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		if next := draft(tx.Snapshot, of.Host); bytes.Equal(next.Chain, of.Chain) {
			next.RenewAt = timestamppb.New(at)
			putCertificate(tx, next)
		}
		return nil
	})
}

// PutAcmeFile stores a file of an account with a CA.
func (c *Controller) PutAcmeFile(ctx context.Context, path string, content []byte) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		tx.Put(&model.AcmeItem{Name: state.AcmeFilePrefix + path, File: content, ModifiedAt: timestamppb.New(tx.Now)})
		return nil
	})
}

// RemoveAcmeFiles removes a file, or all in a folder.
func (c *Controller) RemoveAcmeFiles(ctx context.Context, path string) error {
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		for _, item := range append(slices.Collect(tx.AcmeFiles(path+"/")),
			&model.AcmeItem{Name: state.AcmeFilePrefix + path}) {
			tx.Delete(item)
		}
		return nil
	})
}
