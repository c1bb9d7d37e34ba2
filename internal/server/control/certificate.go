package control

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/certs/keypair"
	"github.com/belay-run/belay/internal/server/state"
)

// This file has what a host asks for, and certificates from secrets.

// HostTLS says where a host's certificate is to come from. It is nil if none of the host's apps asks for one.
func HostTLS(s *state.Snapshot, host string) *model.Tls {
	for _, app := range securing(s, host) {
		return app.Tls
	}
	return nil
}

// securing lists the apps that ask for a host's certificate.
func securing(s *state.Snapshot, host string) (apps []*model.App) {
	for _, name := range s.HostOwners(host) {
		if app := s.App(name); app.Tls != nil {
			apps = append(apps, app)
		}
	}
	return apps
}

// checkTLS refuses what could not be served, and otherwise stores the pair of an app that has just been applied.
// An order that has left a host without a certificate is tried again as soon as may be, since its cause may be mended.
func checkTLS(tx *state.Tx, app *model.App) error {
	hosts, pairs := app.SecureHosts(), pairs{}
	for _, name := range app.Tls.Secrets() {
		if tx.Secret(name) == nil {
			return refuse(NotFound, "%s: tls names the secret %s, which does not exist; %s",
				app.Name, name, suggestSecret(tx.Snapshot, name,
					fmt.Sprintf("run `belay secret set %s < FILE` first", name)))
		}
	}
	for _, host := range hosts {
		for _, other := range securing(tx.Snapshot, host) {
			if !proto.Equal(other.Tls, app.Tls) {
				return refuse(Conflict, "%s shares %s with %s, which has tls: %s, and a host has one certificate; "+
					"give both the same tls, and apply them together",
					app.Name, host, other.Name, other.Tls.Text())
			}
		}
		c := draft(tx.Snapshot, host)
		if !app.Tls.Auto {
			if _, err := pairs.forHost(tx.Snapshot, app.Tls, host, tx.Now); err != nil {
				return refuse(Invalid, "%s: %v", app.Name, err)
			}
			c.Tried = ""
			pairs.take(tx.Snapshot, c, app.Tls, tx.Now)
		} else if !fits(c, app.Tls, tx.Now) {
			hasten(c, tx.Now)
		}
		putCertificate(tx, advance(c, true, false, tx.Now))
	}
	return nil
}

// rotate follows a new value of a secret. A host keeps its pair until the secrets make a good one again, so
// they can be set one after the other. Only a value that could be no half of a pair is refused.
func rotate(tx *state.Tx, secret *model.Secret) error {
	pairs := pairs{}
	for app := range tx.Apps() {
		if !slices.Contains(app.Tls.Secrets(), secret.Name) || app.Deleted {
			continue
		}
		var err error
		if app.Tls.Cert == secret.Name {
			_, err = keypair.ReadChain(secret.Value)
		}
		if app.Tls.Key == secret.Name && err == nil {
			_, err = keypair.ReadKey(secret.Value)
		}
		if err != nil {
			return refuse(Invalid, "%s serves HTTPS with the secret %s, and the new value %v",
				app.Name, secret.Name, err)
		}
		for _, host := range app.SecureHosts() {
			c := draft(tx.Snapshot, host)
			pairs.take(tx.Snapshot, c, HostTLS(tx.Snapshot, host), tx.Now)
			putCertificate(tx, c)
		}
	}
	return nil
}

// pairs remembers what secrets were found to hold, since many hosts may share them.
type pairs map[string]keypair.Pair

func secretsVersion(s *state.Snapshot, t *model.Tls) string {
	return fmt.Sprintf("%s@%d %s@%d", t.Cert, s.Secret(t.Cert).GetVersion(), t.Key, s.Secret(t.Key).GetVersion())
}

// forHost returns the pair even if it is only the host or the time that it is wrong for.
func (ps pairs) forHost(s *state.Snapshot, t *model.Tls, host string, now time.Time) (keypair.Pair, error) {
	version := secretsVersion(s, t)
	pair, ok := ps[version]
	if !ok {
		chain, err := keypair.ReadChain(s.Secret(t.Cert).GetValue())
		if err != nil {
			return pair, fmt.Errorf("the secret %s %w", t.Cert, err)
		}
		key, err := keypair.ReadKey(s.Secret(t.Key).GetValue())
		if err != nil {
			return pair, fmt.Errorf("the secret %s %w", t.Key, err)
		}
		pair, ok = keypair.Join(chain, key)
		if !ok {
			return pair, fmt.Errorf("the key in the secret %s does not belong to the certificate in %s", t.Key, t.Cert)
		}
		ps[version] = pair
	}
	if err := pair.Check(host, now); err != nil {
		return pair, fmt.Errorf("the certificate in the secret %s %w", t.Cert, err)
	}
	return pair, nil
}

// take gives a draft the pair in its secrets, or says why not. It does nothing if they have been tried already.
func (ps pairs) take(s *state.Snapshot, c *model.Certificate, t *model.Tls, now time.Time) {
	version := secretsVersion(s, t)
	if t.Auto || c.Tried == version && (c.RetryAt == nil || now.Before(c.RetryAt.AsTime())) {
		return
	}
	pair, err := ps.forHost(s, t, c.Host, now)
	if err == nil {
		setPair(c, pair)
	} else {
		c.Problem, c.RetryAt = err.Error(), nil
		if pair.Leaf != nil && now.Before(pair.Leaf.NotBefore) {
			c.RetryAt = timestamppb.New(pair.Leaf.NotBefore)
		}
	}
	c.Tried, c.Challenge = version, nil
}

func setPair(c *model.Certificate, pair keypair.Pair) {
	c.Chain, c.Key, c.Issuer, c.ExpiresAt = pair.Chain, pair.Key, pair.Issuer(), timestamppb.New(pair.Leaf.NotAfter)
	c.Ca, c.RenewAt, c.Problem, c.Failures, c.RetryAt = "", nil, "", 0, nil
}

// fits reports whether a host has a valid pair of the kind that it asks for.
func fits(c *model.Certificate, t *model.Tls, now time.Time) bool {
	return len(c.GetChain()) > 0 && (c.Ca != "") == t.Auto && now.Before(c.ExpiresAt.AsTime())
}

// draft is a host's record, or an empty one, for the caller to change.
func draft(s *state.Snapshot, host string) *model.Certificate {
	return cmp.Or(proto.CloneOf(s.Certificate(host)), &model.Certificate{Host: host})
}

func certificateItem(c *model.Certificate) *model.AcmeItem {
	return &model.AcmeItem{Name: state.CertificatePrefix + c.Host, Certificate: c}
}

// putCertificate stores a draft, and announces a new pair.
func putCertificate(tx *state.Tx, c *model.Certificate) {
	old := tx.Certificate(c.Host)
	newPair := !bytes.Equal(old.GetChain(), c.Chain)
	if newPair || old.GetStage() != c.Stage || !proto.Equal(old.GetChallenge(), c.Challenge) {
		c.ChangedIn = tx.Seq()
	}
	tx.Put(certificateItem(c))
	if !newPair {
		return
	}
	kind := "certificate.loaded"
	if c.Ca != "" {
		kind = "certificate.issued"
		if old.GetCa() != "" {
			kind = "certificate.renewed"
		}
	}
	announceCertificate(tx, c.Host, kind,
		fmt.Sprintf("%s, valid until %s", c.Host, c.ExpiresAt.AsTime().Format(time.RFC3339)))
}

func announceCertificate(tx *state.Tx, host, kind, message string) {
	for _, app := range securing(tx.Snapshot, host) {
		tx.Emit(&model.Event{Type: kind, App: app.Name, Message: message})
	}
}
