package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/importer"
	"github.com/belay-run/belay/internal/core/model"
)

// storeOrListSecrets stores the secrets that imported manifests need, or says how to.
func (s *session) storeOrListSecrets(ctx context.Context, secrets []importer.Secret, store bool) error {
	storable := false
	for _, secret := range secrets {
		if !store || secret.Value == nil {
			storable = storable || secret.Value != nil
			s.warnf("before you apply, run `belay secret set %s` and give it %s", secret.Name, secret.From)
			continue
		}
		response, err := write(ctx, s, rpc.SetSecret, &apiv1.SetSecretRequest{Name: secret.Name, Value: secret.Value})
		switch {
		case err != nil:
			return err
		case response.GetUnchanged():
			s.notef("secret %s: unchanged", secret.Name)
		default:
			s.notef("secret %s: version %d stored, from %s",
				secret.Name, response.GetSecret().GetVersion(), secret.From)
		}
	}
	if storable {
		s.warn("or import with --secrets store, which sets those whose values are here")
	}
	return nil
}

// checkSecretConflicts refuses an import that would change a secret of an app that is no part of it.
func (s *session) checkSecretConflicts(ctx context.Context, result importer.Result) error {
	if !slices.ContainsFunc(result.Secrets, func(secret importer.Secret) bool { return secret.Value != nil }) {
		return nil
	}
	stored, err := readBeforeWrite(ctx, s, rpc.ListSecrets, &apiv1.ListSecretsRequest{})
	if err != nil {
		return err
	}
	users := map[string][]string{}
	for _, secret := range stored.GetSecrets() {
		users[secret.GetName()] = secret.GetApps()
	}
	var refusals, changed []string
	for _, secret := range result.Secrets {
		if secret.Value == nil || len(users[secret.Name]) == 0 {
			continue
		}
		old, err := readBeforeWrite(ctx, s, rpc.GetSecret, &apiv1.GetSecretRequest{Name: secret.Name})
		if err != nil {
			return err
		}
		if bytes.Equal(old.GetValue(), secret.Value) {
			continue
		}
		changed = append(changed, secret.Name)
		others := slices.DeleteFunc(slices.Clone(users[secret.Name]), func(app string) bool {
			_, imported := result.Images[app]
			return imported
		})
		if len(others) > 0 {
			refusals = append(refusals,
				fmt.Sprintf("the secret %s has another value, and is used outside this import by %s",
					secret.Name, strings.Join(others, ", ")))
		}
	}
	if len(changed) > 0 && len(refusals) == 0 {
		clash, err := s.findNameClash(ctx, result.Images)
		if err != nil {
			return err
		}
		if clash != "" {
			refusals = append(refusals,
				fmt.Sprintf("this would change the secret %s of what seems to be another stack: %s",
					strings.Join(changed, ", "), clash))
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	const fix = "Nothing was stored. Pass --name to give this stack names of its own, " +
		"or change a secret for all its users with `belay secret set NAME`."
	return errors.New(strings.Join(append(refusals, fix), "\n"))
}

// findNameClash describes an app of the cluster that has the name of an imported one, and has never had its image.
func (s *session) findNameClash(ctx context.Context, images map[string]string) (string, error) {
	for _, name := range slices.Sorted(maps.Keys(images)) {
		if images[name] == "" {
			continue
		}
		app, err := readBeforeWrite(ctx, s, rpc.GetApp, &apiv1.GetAppRequest{App: name})
		if connect.CodeOf(err) == connect.CodeNotFound {
			continue
		}
		if err != nil {
			return "", err
		}
		revisions := app.GetRevisions()
		same := func(r *apiv1.RevisionSummary) bool { return importer.SameRepository(r.GetRuns(), images[name]) }
		if len(revisions) > 0 && !slices.ContainsFunc(revisions, same) {
			return fmt.Sprintf("the cluster's %s runs %s, not %s",
				name, model.Quote(revisions[0].GetRuns()), model.Quote(images[name])), nil
		}
	}
	return "", nil
}
