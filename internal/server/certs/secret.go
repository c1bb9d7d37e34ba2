package certs

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/certs/keypair"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// Apply refuses an app whose tls could not be served, and otherwise stores its hosts' certificates. A host that has
// none after a failed order gets its next order as early as the CA allows, since the user may have fixed the cause.
func Apply(tx *state.Tx, app *model.App) error {
	pairs := pairCache{}
	for _, name := range app.Tls.Secrets() {
		if tx.Secret(name) == nil {
			advice := lookup.SuggestSecret(tx.Snapshot, name, "run `belay secret set "+name+" < FILE` first")
			return refusal.NotFound("%s: tls names the secret %s, which does not exist; %s", app.Name, name, advice)
		}
	}
	for _, host := range app.SecureHosts() {
		for _, other := range appsWithTLS(tx.Snapshot, host) {
			if !proto.Equal(other.Tls, app.Tls) {
				return refusal.Conflict("%s shares %s with %s, which has tls: %s, and a host has one certificate; "+
					"give both the same tls, and apply them together",
					app.Name, host, other.Name, other.Tls.Text())
			}
		}
		c := editable(tx.Snapshot, host)
		if !app.Tls.Auto {
			if _, err := pairs.read(tx.Snapshot, app.Tls, host, tx.Now); err != nil {
				return refusal.Invalid("%s: %v", app.Name, err)
			}
			c.Tried = ""
			pairs.load(tx.Snapshot, c, app.Tls, tx.Now)
		} else if !usable(c, app.Tls, tx.Now) {
			expedite(c, tx.Now)
		}
		putCertificate(tx, advance(c, true, false, tx.Now))
	}
	return nil
}

// Rotate follows a new value of a secret. A host keeps its pair until the secrets make a good one again, so
// they can be set one after the other. Only a value that is no certificate, or no key, is refused.
func Rotate(tx *state.Tx, secret *model.Secret) error {
	pairs := pairCache{}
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
			return refusal.Invalid("%s serves HTTPS with the secret %s, and the new value %v",
				app.Name, secret.Name, err)
		}
		for _, host := range app.SecureHosts() {
			c := editable(tx.Snapshot, host)
			pairs.load(tx.Snapshot, c, HostTLS(tx.Snapshot, host), tx.Now)
			putCertificate(tx, c)
		}
	}
	return nil
}

// pairCache remembers what secrets were found to hold, since many hosts may share them.
type pairCache map[string]keypair.Pair

func secretsVersion(s *state.Snapshot, t *model.Tls) string {
	return fmt.Sprintf("%s@%d %s@%d", t.Cert, s.Secret(t.Cert).GetVersion(), t.Key, s.Secret(t.Key).GetVersion())
}

// read parses the secrets. If the pair is sound but wrong for the host or the time, it returns both it and an error.
func (cache pairCache) read(s *state.Snapshot, t *model.Tls, host string, now time.Time) (keypair.Pair, error) {
	version := secretsVersion(s, t)
	pair, ok := cache[version]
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
		cache[version] = pair
	}
	if err := pair.Check(host, now); err != nil {
		return pair, fmt.Errorf("the certificate in the secret %s %w", t.Cert, err)
	}
	return pair, nil
}

// load sets a record's pair from its secrets, or else its Problem. It tries each version of the secrets once, unless
// the certificate was not yet valid.
func (cache pairCache) load(s *state.Snapshot, c *model.Certificate, t *model.Tls, now time.Time) {
	version := secretsVersion(s, t)
	retryDue := c.RetryAt != nil && !now.Before(c.RetryAt.AsTime())
	if t.Auto || c.Tried == version && !retryDue {
		return
	}
	pair, err := cache.read(s, t, c.Host, now)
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
