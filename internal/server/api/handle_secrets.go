package api

import (
	"context"
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/secrets"
)

func (s *service) SetSecret(ctx context.Context, r *apiv1.SetSecretRequest) (*apiv1.SetSecretResponse, error) {
	secret, changed, err := secrets.Set(ctx, s.writer, r.Name, r.Value)
	if err != nil {
		return nil, err
	}
	// The answer names the apps that keep the old value, and routers take the new one at once.
	snapshot := s.writer.Snapshot()
	apps := slices.DeleteFunc(appsAmong(secrets.Users(snapshot)[r.Name], tokenOf(ctx)),
		func(app string) bool {
			return len(secrets.Stale(snapshot, snapshot.App(app))[r.Name]) == 0
		})
	return &apiv1.SetSecretResponse{Secret: views.Secret(secret, apps), Unchanged: !changed}, nil
}

func (s *service) GetSecret(_ context.Context, r *apiv1.GetSecretRequest) (*apiv1.GetSecretResponse, error) {
	secret, err := lookup.Secret(s.writer.Snapshot(), r.Name)
	return &apiv1.GetSecretResponse{Value: secret.GetValue()}, err
}

func (s *service) ListSecrets(ctx context.Context, _ *apiv1.ListSecretsRequest) (*apiv1.ListSecretsResponse, error) {
	snapshot := s.writer.Snapshot()
	token := tokenOf(ctx)
	response := new(apiv1.ListSecretsResponse)
	users := secrets.Users(snapshot)
	for secret := range snapshot.Secrets() {
		if apps := appsAmong(users[secret.Name], token); len(apps) > 0 || len(token.Apps) == 0 {
			response.Secrets = append(response.Secrets, views.Secret(secret, apps))
		}
	}
	return response, nil
}

func (s *service) RemoveSecret(ctx context.Context, r *apiv1.RemoveSecretRequest) (*apiv1.RemoveSecretResponse, error) {
	return &apiv1.RemoveSecretResponse{}, secrets.Remove(ctx, s.writer, r.Name)
}
