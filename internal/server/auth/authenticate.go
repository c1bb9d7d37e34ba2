// Package auth decides who a caller is, and which apps it may know of. It owns the tokens of users and machines, and
// the cluster's certificate authority, by which clients recognise a server and servers recognise each other.
//
// The store has only a token's digest, so nothing that is stored lets anyone in.
package auth

import (
	"crypto/subtle"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// Authenticate returns the record of the token that has this text and has not expired, or nil.
func Authenticate(s *state.Snapshot, text string) *model.Token {
	if t := Identify(s, text); t != nil && !Expired(t, time.Now()) {
		return t
	}
	return nil
}

// Identify is Authenticate for a caller that goes on to CheckToken, and so can say that a token has expired.
func Identify(s *state.Snapshot, text string) *model.Token {
	t, err := token.Parse(text)
	if err != nil {
		return nil
	}
	if stored := s.Token(t.ID); subtle.ConstantTimeCompare(stored.GetDigest(), t.Digest()) == 1 {
		return stored
	}
	return nil
}

// CheckToken refuses a token that has expired, or was revoked since it was authenticated.
func CheckToken(s *state.Snapshot, t *model.Token, now time.Time) error {
	switch {
	case Expired(t, now):
		return refusal.Unauthenticated("the token %s expired at %s", t.Id, t.ExpiresAt.AsTime().Format(time.RFC3339))
	case s.Token(t.Id) == nil:
		return refusal.Unauthenticated("the token %s has been revoked", t.Id)
	}
	return nil
}

// Expired reports whether a token's time is over.
func Expired(t *model.Token, now time.Time) bool {
	return t.ExpiresAt != nil && !now.Before(t.ExpiresAt.AsTime())
}

// Reaches reports whether a token may know of an app. With no name, it reports whether the token may know
// of what belongs to no app.
func Reaches(t *model.Token, app string) bool {
	_, own := slices.BinarySearch(t.Apps, app)
	return own || len(t.Apps) == 0
}
