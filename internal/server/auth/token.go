package auth

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// Grant says what a new token may do.
type Grant struct {
	Access model.Access
	// Name is a label for people, or empty.
	Name string
	// Apps, if there are any, are the only ones that it reaches.
	Apps []string
	// Lifetime is zero if it never expires.
	Lifetime time.Duration
}

const maxTokenApps = 1000

// appName is wider than the names that a manifest may give, since a guest's apps may have others.
var appName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9_-]{1,200}$`) })

func (g Grant) validate() error {
	switch {
	case len(g.Apps) > 0 && g.Access != model.Access_ACCESS_DEPLOY && g.Access != model.Access_ACCESS_READ:
		return refusal.Invalid("only a deploy or a read token can be limited to apps")
	case len(g.Apps) > maxTokenApps:
		return refusal.Invalid("a token can be limited to at most %d apps", maxTokenApps)
	}
	for _, app := range g.Apps {
		if !appName().MatchString(app) {
			return refusal.Invalid("%s is not a valid app name", model.Quote(app))
		}
	}
	if g.Name == "" {
		return nil
	}
	return refusal.IfInvalid(model.ValidateLabel("token name", g.Name))
}

// CreateToken makes a token. Only its digest is stored, so this is the one time that it is seen whole.
// It also drops the tokens that have expired, which therefore cannot pile up.
func CreateToken(ctx context.Context, writer *state.Writer, g Grant) (token.Token, error) {
	if err := g.validate(); err != nil {
		return token.Token{}, err
	}
	apps := slices.Compact(slices.Sorted(slices.Values(g.Apps)))
	return state.Ask(ctx, writer, func(tx *state.Tx) (token.Token, error) {
		for _, old := range slices.Collect(tx.Tokens()) {
			if Expired(old, tx.Now) {
				tx.Delete(old)
			}
		}
		t := token.New(token.Fingerprint(tx.Authority().GetCertificate()))
		record := &model.Token{
			Id:        t.ID,
			Digest:    t.Digest(),
			Access:    g.Access,
			Name:      g.Name,
			Apps:      apps,
			CreatedAt: timestamppb.New(tx.Now),
		}
		if g.Lifetime != 0 {
			record.ExpiresAt = timestamppb.New(tx.Now.Add(g.Lifetime))
		}
		tx.Put(record)
		emitTokenEvent(tx, "token.created", record)
		return t, nil
	})
}

// RevokeToken removes a token, unless that could lock everyone out or would strand a machine.
func RevokeToken(ctx context.Context, writer *state.Writer, id string) error {
	if !token.ValidID(id) {
		// It is not quoted, since it may be a secret.
		return refusal.Invalid("that is not a token's ID; `belay token ls` lists them")
	}
	return writer.Do(ctx, func(tx *state.Tx) error {
		t := tx.Token(id)
		otherAdmin := func(other *model.Token) bool { return other != t && permanentAdmin(other) }
		switch {
		case t == nil:
			return refusal.NotFound("there is no token %s; `belay token ls` lists them", id)
		case t.Machine != "":
			return refusal.Conflict("%s is the machine %s's own token; stop that machine and run `belay forget %s`",
				id, t.Machine, t.Machine)
		case permanentAdmin(t) && !slices.ContainsFunc(slices.Collect(tx.Tokens()), otherAdmin):
			return refusal.Conflict(
				"%s is the last admin token that does not expire, and without one you could be locked out; "+
					"first make another with `belay token create --role admin`", id)
		}
		tx.Delete(t)
		emitTokenEvent(tx, "token.revoked", t)
		return nil
	})
}

func permanentAdmin(t *model.Token) bool {
	return t.Access == model.Access_ACCESS_ADMIN && t.ExpiresAt == nil
}

func emitTokenEvent(tx *state.Tx, what string, t *model.Token) {
	tx.Emit(&model.Event{Type: what, Message: strings.TrimSpace(t.Id + " " + t.Name)})
}
