// Package secrets owns the secrets' records, and knows who uses which.
//
// A secret that something runs with, or may yet start with, cannot be removed or given a value that its users could
// not start with. A new value restarts nothing, so the package also says which instances still have an old one.
package secrets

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

// Set stores a value, and reports whether it is a new one. It restarts nothing.
func Set(
	ctx context.Context, writer *state.Writer, name string, value []byte,
) (secret *model.Secret, changed bool, err error) {
	type result struct{ before, after *model.Secret }
	r, err := state.Ask(ctx, writer, func(tx *state.Tx) (result, error) {
		before := tx.Secret(name)
		err := put(tx, &model.Secret{Name: name, Value: value})
		return result{before, tx.Secret(name)}, err
	})
	return r.after, r.before != r.after, err
}

// put fills in and stores a secret, unless it has that value already.
func put(tx *state.Tx, secret *model.Secret) error {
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
	secret.Version = old.GetVersion() + 1
	secret.SetIn, secret.SetAt = tx.Seq(), timestamppb.New(tx.Now)
	secret.GeneratedFor = cmp.Or(old.GetGeneratedFor(), secret.GeneratedFor)
	tx.Put(secret)
	tx.Emit(&model.Event{Type: "secret.set", Message: fmt.Sprintf("%s, version %d", secret.Name, secret.Version)})
	if old == nil {
		return nil
	}
	// A value that its users could not start with would fail them at their next restart.
	for _, user := range Users(tx.Snapshot)[secret.Name] {
		if user.Spec == nil {
			continue
		}
		if err := Check(tx.Snapshot, user.Who, user.Spec); err != nil {
			return err
		}
	}
	return certs.Rotate(tx, secret)
}

// Supply stores those that are given with some manifests, and generates those that are still missing.
func Supply(tx *state.Tx, manifests []*model.Manifest, given []*model.GivenSecret) error {
	for _, secret := range given {
		if err := put(tx, &model.Secret{Name: secret.GetName(), Value: secret.GetValue()}); err != nil {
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
			err := put(tx, &model.Secret{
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

// Remove removes a secret that nothing uses.
func Remove(ctx context.Context, writer *state.Writer, name string) error {
	return writer.Do(ctx, func(tx *state.Tx) error {
		secret, err := lookup.Secret(tx.Snapshot, name)
		if err != nil {
			return err
		}
		if users := Users(tx.Snapshot)[name]; len(users) > 0 {
			return refusal.Conflict("the secret %s is in use by %s; remove it once nothing that may run refers to it",
				name, users[0].Who)
		}
		tx.Delete(secret)
		tx.Emit(&model.Event{Type: "secret.removed", Message: name})
		return nil
	})
}

// Check refuses a spec that could not be given its secrets.
func Check(s *state.Snapshot, who string, spec *model.Spec) error {
	const maxNames = 20
	missing := slices.DeleteFunc(spec.Secrets(), func(name string) bool { return s.Secret(name) != nil })
	switch len(missing) {
	case 0:
	case 1:
		advice := lookup.SuggestSecret(s, missing[0], "run `belay secret set "+missing[0]+"` first")
		return refusal.NotFound("%s refers to the secret %s, which does not exist; %s", who, missing[0], advice)
	default:
		return refusal.NotFound("%s refers to %d secrets that do not exist; first run `belay secret set` for %s",
			who, len(missing), strings.Join(missing[:min(len(missing), maxNames)], ", "))
	}
	if err := model.CheckSecretValues(spec, func(name string) []byte { return s.Secret(name).Value }); err != nil {
		return refusal.Invalid("%s: %v", who, err)
	}
	return nil
}
