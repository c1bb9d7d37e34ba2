package control

import (
	"context"
	"crypto/subtle"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
	"github.com/belay-run/belay/internal/token"
)

// EnsureAuthority returns the cluster's certificate authority, which a new store gets from create.
func (c *Controller) EnsureAuthority(ctx context.Context, create func(time.Time) (*model.Authority, error)) (*model.Authority, error) {
	return Ask(ctx, c, func(tx *state.Tx) (*model.Authority, error) {
		if authority := tx.Authority(); authority != nil {
			return authority, nil
		}
		authority, err := create(tx.Now)
		if err == nil {
			tx.Put(authority)
		}
		return authority, err
	})
}

// CreateToken makes a token. Only its digest is stored, so this is the one time that it is seen whole.
func (c *Controller) CreateToken(ctx context.Context, access model.Access) (token.Token, error) {
	return Ask(ctx, c, func(tx *state.Tx) (token.Token, error) {
		t := token.New(token.Fingerprint(tx.Authority().GetCertificate()))
		tx.Put(&model.Token{Id: t.ID, Digest: t.Digest(), Access: access, CreatedAt: timestamppb.New(tx.Now)})
		tx.Emit(&model.Event{Type: "token.created", Message: t.ID})
		return t, nil
	})
}

// Authenticate returns the record of the token that has this text, or nil.
func Authenticate(s *state.Snapshot, text string) *model.Token {
	t, err := token.Parse(text)
	if err != nil {
		return nil
	}
	if stored := s.Token(t.ID); subtle.ConstantTimeCompare(stored.GetDigest(), t.Digest()) == 1 {
		return stored
	}
	return nil
}
