package control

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
	"github.com/belay-run/belay/internal/server/state"
)

// EnsureAuthority returns the cluster's certificate authority, which a new store gets from create.
func (c *Controller) EnsureAuthority(
	ctx context.Context, create func(time.Time) (*model.Authority, error),
) (*model.Authority, error) {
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

// Grant is what a new token is to be.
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
		return refuse(Invalid, "only a deploy or a read token can be limited to apps")
	case len(g.Apps) > maxTokenApps:
		return refuse(Invalid, "a token can be limited to at most %d apps", maxTokenApps)
	}
	for _, app := range g.Apps {
		if !appName().MatchString(app) {
			return refuse(Invalid, "%s is not a valid app name", model.Quote(app))
		}
	}
	if g.Name == "" {
		return nil
	}
	return invalid(model.ValidateLabel("token name", g.Name))
}

// CreateToken makes the token that a server keeps for itself, which has no limits.
func (c *Controller) CreateToken(ctx context.Context, access model.Access) (token.Token, error) {
	return c.GrantToken(ctx, Grant{Access: access, Name: "server"})
}

// GrantToken makes a token. Only its digest is stored, so this is the one time that it is seen whole.
// It also drops the tokens that have expired, which therefore cannot pile up.
func (c *Controller) GrantToken(ctx context.Context, g Grant) (token.Token, error) {
	if err := g.validate(); err != nil {
		return token.Token{}, err
	}
	apps := slices.Compact(slices.Sorted(slices.Values(g.Apps)))
	return Ask(ctx, c, func(tx *state.Tx) (token.Token, error) {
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
		announceToken(tx, "token.created", record)
		return t, nil
	})
}

// RevokeToken removes a token, unless that could lock everyone out or would strand a machine.
func (c *Controller) RevokeToken(ctx context.Context, id string) error {
	if !token.ValidID(id) {
		// It is not quoted, since it may be a secret.
		return refuse(Invalid, "that is not a token's ID; `belay token ls` lists them")
	}
	return c.writer.Do(ctx, func(tx *state.Tx) error {
		t := tx.Token(id)
		switch {
		case t == nil:
			return refuse(NotFound, "there is no token %s; `belay token ls` lists them", id)
		case t.Machine != "":
			return refuse(Conflict, "%s is the machine %s's own token; stop that machine and run `belay forget %s`",
				id, t.Machine, t.Machine)
		case lastingAdmin(t) && !slices.ContainsFunc(slices.Collect(tx.Tokens()), func(o *model.Token) bool {
			return o != t && lastingAdmin(o)
		}):
			return refuse(Conflict,
				"%s is the last admin token that does not expire, and without one you could be locked out; "+
					"first make another with `belay token create --role admin`", id)
		}
		tx.Delete(t)
		announceToken(tx, "token.revoked", t)
		return nil
	})
}

func lastingAdmin(t *model.Token) bool {
	return t.Access == model.Access_ACCESS_ADMIN && t.ExpiresAt == nil
}

func announceToken(tx *state.Tx, what string, t *model.Token) {
	tx.Emit(&model.Event{Type: what, Message: strings.TrimSpace(t.Id + " " + t.Name)})
}
