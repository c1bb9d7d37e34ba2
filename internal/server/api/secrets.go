package api

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

func (s *service) SetSecret(ctx context.Context, r *apiv1.SetSecretRequest) (*apiv1.SetSecretResponse, error) {
	secret, changed, err := s.control.SetSecret(ctx, r.Name, r.Value)
	if err != nil {
		return nil, err
	}
	// The answer names the apps that keep the old value, and routers take the new one at once.
	snapshot := s.writer.Snapshot()
	apps := slices.DeleteFunc(appsAmong(control.SecretUsers(snapshot)[r.Name], tokenOf(ctx)),
		func(app string) bool {
			return len(control.OldSecrets(snapshot, snapshot.App(app))[r.Name]) == 0
		})
	return &apiv1.SetSecretResponse{Secret: secretView(secret, apps), Unchanged: !changed}, nil
}

func (s *service) GetSecret(_ context.Context, r *apiv1.GetSecretRequest) (*apiv1.GetSecretResponse, error) {
	secret, err := lookup.Secret(s.writer.Snapshot(), r.Name)
	return &apiv1.GetSecretResponse{Value: secret.GetValue()}, err
}

func (s *service) ListSecrets(ctx context.Context, _ *apiv1.ListSecretsRequest) (*apiv1.ListSecretsResponse, error) {
	snapshot, token, response := s.writer.Snapshot(), tokenOf(ctx), new(apiv1.ListSecretsResponse)
	users := control.SecretUsers(snapshot)
	for secret := range snapshot.Secrets() {
		if apps := appsAmong(users[secret.Name], token); len(apps) > 0 || len(token.Apps) == 0 {
			response.Secrets = append(response.Secrets, secretView(secret, apps))
		}
	}
	return response, nil
}

func (s *service) RemoveSecret(ctx context.Context, r *apiv1.RemoveSecretRequest) (*apiv1.RemoveSecretResponse, error) {
	return &apiv1.RemoveSecretResponse{}, s.control.RemoveSecret(ctx, r.Name)
}

func secretView(secret *model.Secret, apps []string) *apiv1.Secret {
	return &apiv1.Secret{Name: secret.Name, Version: secret.Version, SetAt: secret.SetAt, Apps: apps}
}

func oldSecretViews(old map[string][]int32) (list []*apiv1.OldSecret) {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		list = append(list, &apiv1.OldSecret{Name: name, Indices: old[name]})
	}
	return list
}

// appsAmong lists the apps among a secret's users that a token reaches. A secret that an admin gives
// to one task does not become its app's.
func appsAmong(users []control.SecretUser, token *model.Token) (apps []string) {
	for _, user := range users {
		if !user.Task && auth.Reaches(token, user.App) {
			apps = append(apps, user.App)
		}
	}
	slices.Sort(apps)
	return slices.Compact(apps)
}

// ownSecrets holds a deploy token, and a read token that is limited to apps, to the secrets that its apps
// already use. One that they have only in tls goes to no process, so it may stay there and be set, but not be
// read. A refusal is the same whether or not the secret exists.
func ownSecrets(s *state.Snapshot, token *model.Token, request any) error {
	if token.Access != model.Access_ACCESS_DEPLOY && len(token.Apps) == 0 {
		return nil
	}
	uses, serves, sets := secretsOf(s, request)
	if len(uses)+len(serves)+len(sets) == 0 {
		return nil
	}
	users := control.SecretUsers(s)
	for _, name := range slices.Concat(uses, serves, sets) {
		if len(appsAmong(users[name], token)) == 0 {
			return fail(connect.CodePermissionDenied, fmt.Sprintf(
				"this token reaches only the secrets that its apps already use, and %s is not one; "+
					"an admin token must set a secret and first give it to an app", model.Quote(name)))
		}
	}
	for _, name := range uses {
		if len(appsAmong(withProcesses(users[name]), token)) == 0 {
			return fail(connect.CodePermissionDenied, fmt.Sprintf(
				"this token's apps use %s only in tls, so it can neither read it nor give it to a process; "+
					"that needs an admin token", name))
		}
	}
	for _, name := range sets {
		if slices.ContainsFunc(users[name], func(u control.SecretUser) bool { return !auth.Reaches(token, u.App) }) {
			return fail(connect.CodePermissionDenied,
				fmt.Sprintf("%s is also used outside this token's apps; changing it needs a token that reaches "+
					"all its users", name))
		}
	}
	return checkPairs(s, token, sets)
}

// withProcesses leaves out the users that only serve HTTPS with a secret.
func withProcesses(users []control.SecretUser) []control.SecretUser {
	return slices.DeleteFunc(slices.Clone(users), func(u control.SecretUser) bool { return u.Spec == nil })
}

// secretsOf lists the secrets that a request would read or hand to a process, serve HTTPS with, and change.
// It leaves out those that are generated for the very app that gets them.
func secretsOf(s *state.Snapshot, request any) (uses, serves, sets []string) {
	switch r := request.(type) {
	case *apiv1.SetSecretRequest:
		sets = []string{r.Name}
	case *apiv1.GetSecretRequest:
		uses = []string{r.Name}
	case *apiv1.RunTaskRequest:
		uses = (&model.Spec{Env: r.Env}).Secrets()
	case *apiv1.RollbackRequest:
		if app := s.App(r.App); app != nil {
			revision, _ := revisions.RollbackTarget(s, app, r.Revision) // The command refuses one that is not there.
			uses = revision.GetSpec().Secrets()
		}
	case manifestsRequest:
		for _, m := range r.GetManifests() {
			uses = append(uses, slices.DeleteFunc(m.GetSpec().Secrets(), func(name string) bool {
				return slices.Contains(m.GeneratedSecrets, name) &&
					(s.Secret(name) == nil || s.Secret(name).GeneratedFor == m.Name)
			})...)
			serves = append(serves, m.GetTls().Secrets()...)
		}
		for _, given := range r.GetSecrets() {
			sets = append(sets, given.GetName())
		}
	}
	return uses, serves, sets
}

// changedSecrets names the given secrets that differ from the stored ones. A token that may not see values
// is told that they all do, or it could guess.
func changedSecrets(s *state.Snapshot, token *model.Token, given []*model.GivenSecret) (names []string) {
	for _, secret := range given {
		stored := s.Secret(secret.GetName())
		if stored == nil || !seesValues(token) || !bytes.Equal(stored.Value, secret.Value) {
			names = append(names, secret.GetName())
		}
	}
	return names
}
