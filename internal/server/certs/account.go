package certs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state"
)

// chosenCAFile lies among certmagic's files, whose paths all have a folder.
const chosenCAFile = "chosen-ca"

// Account is the CA and the contact address with which certificates are ordered.
type Account struct {
	// URL is the CA's directory.
	URL, Email string
}

func (a Account) String() string { return a.URL + " " + a.Email }

// Validate accepts an empty URL or address too. Its errors name the flags.
func (a Account) Validate() error {
	const longest = 512
	u, err := url.Parse(a.URL)
	if a.URL != "" && (err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || len(a.URL) > longest) {
		return errors.New("--acme-url: give the https:// URL of a CA's directory, with no user or password in it")
	}
	parsed, err := mail.ParseAddress(a.Email)
	if a.Email != "" && (err != nil || parsed.Address != a.Email || len(a.Email) > longest) {
		return fmt.Errorf("--acme-email: %s is not an address such as ops@example.com", model.Quote(a.Email))
	}
	return nil
}

// OrderConfig is the account for an order, and the ports on which routers can answer its challenges.
type OrderConfig struct {
	Account
	// HTTP and HTTPS say whether a live router takes that.
	HTTP, HTTPS bool

	// chosen is the last URL that a flag gave, though the process that had it may be away.
	chosen string
}

// OrderConfigAt fills in what the leader's own flags leave open from those of the routers.
func OrderConfigAt(s *state.Snapshot, own Account) OrderConfig {
	o := OrderConfig{Account: own, chosen: string(s.AcmeFile(chosenCAFile).GetFile())}
	for _, r := range liveRouters(s) {
		o.URL = cmp.Or(o.URL, r.AcmeUrl)
		o.Email = cmp.Or(o.Email, r.AcmeEmail)
		o.HTTP = o.HTTP || r.Address != ""
		o.HTTPS = o.HTTPS || takesHTTPS(r)
	}
	return o
}

// For settles a host's CA where no flag names one now. Giving an address is how an operator agrees to the public
// CA's terms, but that CA is only for a cluster that has never had another: it would publish private names.
func (o OrderConfig) For(c *model.Certificate, public string) OrderConfig {
	if o.URL == "" && o.Email != "" {
		o.URL = cmp.Or(o.chosen, c.Ca, public)
	}
	return o
}

// RememberCA stores the URL that the flags give at a snapshot, if it is a new one.
func (store Store) RememberCA(ctx context.Context, s *state.Snapshot, own Account) error {
	if o := OrderConfigAt(s, own); o.URL != "" && o.URL != o.chosen {
		return store.PutAcmeFile(ctx, chosenCAFile, []byte(o.URL))
	}
	return nil
}

// PutAcmeFile stores a file of an account with a CA.
func (store Store) PutAcmeFile(ctx context.Context, path string, content []byte) error {
	return store.Writer.Do(ctx, func(tx *state.Tx) error {
		tx.Put(&model.AcmeItem{Name: state.AcmeFilePrefix + path, File: content, ModifiedAt: timestamppb.New(tx.Now)})
		return nil
	})
}

// RemoveAcmeFiles removes a file, or all in a folder.
func (store Store) RemoveAcmeFiles(ctx context.Context, path string) error {
	return store.Writer.Do(ctx, func(tx *state.Tx) error {
		for _, item := range slices.Collect(tx.AcmeFiles(path + "/")) {
			tx.Delete(item)
		}
		tx.Delete(&model.AcmeItem{Name: state.AcmeFilePrefix + path})
		return nil
	})
}
