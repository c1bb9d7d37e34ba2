package acme

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	protocol "github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/certs/keypair"
)

const (
	orderTimeout       = 5 * time.Minute
	renewalInfoTimeout = 30 * time.Second
	// maxProblemBytes bounds what is kept of a CA's words, which may quote a page.
	maxProblemBytes = 600
)

var errNoCA = errors.New("no CA has been chosen; start the servers with --acme-email ADDRESS " +
	"to accept the terms of Let's Encrypt and order there, or with --acme-url URL for another CA")

// issuer is certmagic with no cache, and so with none of its own timers, OCSP calls or second CAs.
func (m *manager) issuer(
	c *model.Certificate, o certs.OrderConfig, storage certmagic.Storage, log *zap.Logger,
) *certmagic.ACMEIssuer {
	http, tlsALPN := o.Challenges(c, m.store.Writer.Now())
	return certmagic.NewACMEIssuer(&certmagic.Config{Storage: storage, Logger: zap.NewNop()}, certmagic.ACMEIssuer{
		CA: o.URL, TestCA: o.URL, Email: o.Email, Agreed: true, Logger: log,
		DisableHTTPChallenge: !http, DisableTLSALPNChallenge: !tlsALPN,
		ListenHost: m.Taken.IP.String(), AltHTTPPort: m.Taken.Port, AltTLSALPNPort: m.Taken.Port,
	})
}

// issue makes one order, for a new key.
func (m *manager) issue(
	ctx context.Context, c *model.Certificate, o certs.OrderConfig, seen *observer,
) (keypair.Pair, error) {
	host := c.Host
	if err := checkOrder(host, o.URL); err != nil {
		return keypair.Pair{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	seen.cancel = cancel
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keypair.Pair{}, err
	}
	request, err := acmez.NewCSR(key, []string{host})
	if err != nil {
		return keypair.Pair{}, err
	}
	issuer := m.issuer(c, o, seen, zap.New(seen))
	if err := issuer.PreCheck(ctx, []string{host}, false); err != nil {
		return keypair.Pair{}, err
	}
	issued, err := issuer.Issue(ctx, request)
	if err != nil {
		return keypair.Pair{}, err
	}

	chain, err := keypair.ReadChain(issued.Certificate)
	if err != nil {
		return keypair.Pair{}, fmt.Errorf("the CA's answer %w", err)
	}
	pair, ok := keypair.Join(chain, key)
	if !ok {
		return pair, errors.New("the CA's certificate is for another key")
	}
	// A CA whose clock is a little ahead is no reason to order again.
	now := m.store.Writer.Now()
	if pair.Leaf.NotBefore.After(now) {
		now = pair.Leaf.NotBefore
	}
	if err := pair.Check(host, now); err != nil {
		return pair, fmt.Errorf("the CA's certificate %w", err)
	}
	return pair, nil
}

// checkOrder refuses one that could not succeed, without a call.
func checkOrder(host, ca string) error {
	public := ca == certmagic.LetsEncryptProductionCA || ca == certmagic.LetsEncryptStagingCA
	switch {
	case ca == "":
		return errNoCA
	case public && (!strings.Contains(host, ".") || !certmagic.SubjectQualifiesForPublicCert(host)):
		return errors.New("it is not a public name, so Let's Encrypt cannot check it; " +
			"use tls: {cert: SECRET, key: SECRET}, or a private CA with --acme-url")
	default:
		return nil
	}
}

// checkRenewalInfo asks a CA whether a certificate should be renewed sooner than planned. Not all CAs give advice.
func (m *manager) checkRenewalInfo(ctx context.Context, c *model.Certificate, o certs.OrderConfig) {
	ctx, cancel := context.WithTimeout(ctx, renewalInfoTimeout)
	defer cancel()
	chain, err := keypair.ReadChain(c.Chain)
	if err != nil {
		return
	}
	issuer := m.issuer(c, o, m.storage, zap.NewNop())
	advice, err := issuer.GetRenewalInfo(ctx, certmagic.Certificate{Certificate: tls.Certificate{Leaf: chain[0]}})
	if err == nil && advice.HasWindow() && advice.SuggestedWindow.End.Before(c.RenewAt.AsTime()) {
		err = m.store.RenewEarly(ctx, c, advice.SelectedTime)
	}
	if err != nil {
		m.Log.Debug("the CA's advice on a renewal was not taken", "host", c.Host, "error", err)
	}
}

// explain gives the cause of a failed order, without the steps that led there.
func explain(err error, ca string) string {
	why := err.Error()
	if problem, ok := errors.AsType[protocol.Problem](err); ok {
		why = "the CA says: " + problem.Detail
		for _, part := range problem.Subproblems {
			why += "; " + part.Detail
		}
		why += " (" + strings.TrimPrefix(problem.Type, protocol.ProblemTypeNamespace) + ")"
	} else if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		why = fmt.Sprintf("the server does not trust the certificate of %s; "+
			"start it with SSL_CERT_FILE naming that CA's root", ca)
	} else if call, ok := errors.AsType[*url.Error](err); ok {
		why = fmt.Sprintf("the CA at %s cannot be reached: %v", ca, call.Err)
	} else if errors.Is(err, context.DeadlineExceeded) {
		why = fmt.Sprintf("the CA at %s did not finish within %s", ca, orderTimeout)
	}
	why = strings.Join(strings.Fields(why), " ")
	if len(why) > maxProblemBytes {
		why = why[:maxProblemBytes] + "…"
	}
	return strings.ToValidUTF8(why, "")
}
