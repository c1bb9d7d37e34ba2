package server

import (
	"context"
	"encoding/pem"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/platform/wait"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

// AuthorityFile has the certificate of the cluster's authority, for clients such as curl.
const AuthorityFile = "ca.pem"

// announceEvery is how soon a server's client.yaml names a new server.
const announceEvery = 2 * time.Second

// adminToken keeps the token of the last client.yaml if it is still good, so that copies of the file go on
// working. Otherwise it makes a new one: whoever can read the store owns the cluster anyway.
func adminToken(ctx context.Context, writer *state.Writer, last string) (string, error) {
	if auth.Authenticate(writer.Snapshot(), last).GetAccess() == model.Access_ACCESS_ADMIN {
		return last, nil
	}
	token, err := auth.CreateToken(ctx, writer, auth.Grant{Access: model.Access_ACCESS_ADMIN, Name: "server"})
	return token.Text(), err
}

// runClientFile writes client.yaml and ca.pem, says that the server is ready, and keeps the file's addresses current
// until ctx ends.
func (s *server) runClientFile(ctx context.Context, issuer *auth.Issuer, shared *sqlstore.Postgres) error {
	last, _ := client.ReadConfig(filepath.Join(s.Dir, client.ConfigFile)) // Without one, there is no token to keep.
	token, err := s.askForAdminToken(ctx, last.Token)
	if err != nil {
		return err
	}
	config := client.Config{
		Token: token,
		CA:    string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Authority.Raw})),
	}
	if err := writeFile(s.Dir, AuthorityFile, []byte(config.CA), 0o644); err != nil {
		return err
	}

	var others []string
	for {
		if shared != nil {
			attempt, cancel := context.WithTimeout(ctx, announceEvery)
			if now, err := shared.Announce(attempt, s.Addresses[0]); err == nil {
				others = now
				s.others.Store(&now)
			}
			cancel()
		}
		addresses := slices.Concat(s.Addresses, others)
		first := config.Addresses == nil
		if !slices.Equal(addresses, config.Addresses) {
			config.Addresses = addresses
			switch err := writeConfig(s.Dir, config); {
			case first && err != nil:
				return err
			case first:
				s.Ready(config)
			case err != nil:
				s.Log.Warn("cannot add the other servers to the client's file", "error", err)
			}
		}
		if !wait.For(ctx, announceEvery) {
			return nil
		}
	}
}

// askForAdminToken outlasts a leader that has died and whose lease has yet to run out.
func (s *server) askForAdminToken(ctx context.Context, last string) (string, error) {
	for {
		leader, err := s.dispatcher.await(ctx, nil)
		if err != nil {
			return "", err
		}
		attempt, cancel := leader.bind(ctx)
		token, err := leader.adminToken(attempt, last)
		cancel()
		if err == nil {
			return token, nil
		}
		s.Log.Warn("waiting for the leader to give this server an admin token", "error", err)
		deadline, cancel := context.WithTimeout(ctx, leaseTerm)
		_, _ = s.dispatcher.await(deadline, leader) // With no new leader by then, the same is asked again.
		cancel()
	}
}

func writeConfig(dir string, config client.Config) error {
	data, err := config.Marshal()
	if err != nil {
		return err
	}
	return writeFile(dir, client.ConfigFile, data, 0o600)
}

func writeFile(dir, name string, data []byte, mode fs.FileMode) error {
	err := renameio.WriteFile(filepath.Join(dir, name), data, mode, renameio.IgnoreUmask(), renameio.WithTempDir(dir))
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return nil
}
