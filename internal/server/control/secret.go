package control

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

// SetSecret stores a value, and reports whether it is a new one. It restarts nothing.
func (c *Controller) SetSecret(
	ctx context.Context, name string, value []byte,
) (secret *model.Secret, changed bool, err error) {
	type result struct{ before, after *model.Secret }
	r, err := state.Ask(ctx, c.Writer, func(tx *state.Tx) (result, error) {
		before := tx.Secret(name)
		err := putSecret(tx, &model.Secret{Name: name, Value: value})
		return result{before, tx.Secret(name)}, err
	})
	return r.after, r.before != r.after, err
}

// putSecret fills in and stores a secret, unless it has that value already.
func putSecret(tx *state.Tx, secret *model.Secret) error {
	if err := model.ValidateSecretName(secret.Name); err != nil {
		return refusal.IfInvalid(err)
	}
	if len(secret.Value) > model.MaxSecretBytes {
		return refusal.Invalid("a secret has at most %s, and %s has %d bytes",
			model.FormatSize(model.MaxSecretBytes), secret.Name, len(secret.Value))
	}
	old := tx.Secret(secret.Name)
	if old != nil && bytes.Equal(old.Value, secret.Value) {
		return nil
	}
	secret.Version, secret.SetIn, secret.SetAt = old.GetVersion()+1, tx.Seq(), timestamppb.New(tx.Now)
	secret.GeneratedFor = cmp.Or(old.GetGeneratedFor(), secret.GeneratedFor)
	tx.Put(secret)
	tx.Emit(&model.Event{Type: "secret.set", Message: fmt.Sprintf("%s, version %d", secret.Name, secret.Version)})
	if old == nil {
		return nil
	}
	// A value that its users could not start with would fail them at their next restart.
	for _, user := range SecretUsers(tx.Snapshot)[secret.Name] {
		if user.Spec == nil {
			continue
		}
		if err := checkSecrets(tx.Snapshot, user.Who, user.Spec); err != nil {
			return err
		}
	}
	return certs.Rotate(tx, secret)
}

// supplySecrets stores those that are given with some manifests, and generates those that are still missing.
func supplySecrets(tx *state.Tx, manifests []*model.Manifest, given []*model.GivenSecret) error {
	for _, secret := range given {
		if err := putSecret(tx, &model.Secret{Name: secret.GetName(), Value: secret.GetValue()}); err != nil {
			return err
		}
	}
	for _, m := range manifests {
		for _, name := range m.GeneratedSecrets {
			if old := tx.Secret(name); old != nil {
				// The app mq may name mq-test-password, and whoever deploys it could then log in to mq-test.
				if owner := old.GeneratedFor; owner != "" && owner != m.Name {
					return refusal.Conflict("%s cannot have the secret %s, which was generated for another app; "+
						"choose another name, or run `belay secret rm %[2]s`", m.Name, name)
				}
				continue
			}
			err := putSecret(tx, &model.Secret{
				Name:         name,
				Value:        []byte(strings.ToLower(rand.Text())),
				GeneratedFor: m.Name,
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// RemoveSecret removes a secret that nothing uses.
func (c *Controller) RemoveSecret(ctx context.Context, name string) error {
	return c.Writer.Do(ctx, func(tx *state.Tx) error {
		secret, err := lookup.Secret(tx.Snapshot, name)
		if err != nil {
			return err
		}
		if users := SecretUsers(tx.Snapshot)[name]; len(users) > 0 {
			return refusal.Conflict("the secret %s is in use by %s; remove it once nothing that may run refers to it",
				name, users[0].Who)
		}
		tx.Delete(secret)
		tx.Emit(&model.Event{Type: "secret.removed", Message: name})
		return nil
	})
}

// checkSecrets refuses a spec that could not be given its secrets.
func checkSecrets(s *state.Snapshot, who string, spec *model.Spec) error {
	const mostNames = 20
	switch missing := slices.DeleteFunc(spec.Secrets(), func(name string) bool {
		return s.Secret(name) != nil
	}); len(missing) {
	case 0:
	case 1:
		advice := lookup.SuggestSecret(s, missing[0], fmt.Sprintf("run `belay secret set %s` first", missing[0]))
		return refusal.NotFound("%s refers to the secret %s, which does not exist; %s", who, missing[0], advice)
	default:
		return refusal.NotFound("%s refers to %d secrets that do not exist; first run `belay secret set` for %s",
			who, len(missing), strings.Join(missing[:min(len(missing), mostNames)], ", "))
	}
	if err := model.CheckSecretValues(spec, func(name string) []byte { return s.Secret(name).Value }); err != nil {
		return refusal.Invalid("%s: %v", who, err)
	}
	return nil
}
