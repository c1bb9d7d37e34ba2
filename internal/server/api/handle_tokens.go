package api

import (
	"context"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
)

func (s *service) CreateToken(ctx context.Context, r *apiv1.CreateTokenRequest) (*apiv1.CreateTokenResponse, error) {
	access, ok := views.RoleAccess[r.Role]
	if !ok {
		return nil, refusal.Invalid("a token's role is admin, deploy, read or cell")
	}
	if r.Lifetime != nil && r.Lifetime.AsDuration() <= 0 {
		return nil, refusal.Invalid("a token's lifetime must be above zero; leave it out for one that never expires")
	}
	token, err := auth.CreateToken(ctx, s.writer, auth.Grant{
		Access:   access,
		Name:     r.Name,
		Apps:     r.Apps,
		Lifetime: r.Lifetime.AsDuration(),
	})
	return &apiv1.CreateTokenResponse{Token: token.Text()}, err
}

func (s *service) ListTokens(context.Context, *apiv1.ListTokensRequest) (*apiv1.ListTokensResponse, error) {
	response := new(apiv1.ListTokensResponse)
	now := time.Now()
	for t := range s.writer.Snapshot().Tokens() {
		if t.Machine == "" && !auth.Expired(t, now) {
			response.Tokens = append(response.Tokens, views.Token(t))
		}
	}
	slices.SortStableFunc(response.Tokens, func(a, b *apiv1.Token) int {
		return a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime())
	})
	return response, nil
}

func (s *service) RevokeToken(ctx context.Context, r *apiv1.RevokeTokenRequest) (*apiv1.RevokeTokenResponse, error) {
	return &apiv1.RevokeTokenResponse{}, auth.RevokeToken(ctx, s.writer, r.Id)
}
