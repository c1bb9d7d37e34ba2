package acme

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/certmagic"
	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/state"
)

// challengeFolder is in the key under which certmagic shares a challenge with other machines, before it
// tells the CA to begin.
const challengeFolder = "/challenge_tokens/"

// storage implements certmagic.Storage. It keeps accounts in the cluster's store, and hands challenges to the routers.
type storage struct {
	store certs.Store
	// locks has a channel of one place for each name. Only the leader orders, so they need not be stored.
	locks sync.Map
}

func (s *storage) Store(ctx context.Context, key string, value []byte) error {
	if !strings.Contains(key, challengeFolder) {
		return s.store.PutAcmeFile(ctx, key, value)
	}
	var challenge protocol.Challenge
	if err := json.Unmarshal(value, &challenge); err != nil {
		return fmt.Errorf("read certmagic's challenge: %w", err)
	}
	return s.store.SetChallenge(ctx, challenge.Identifier.Value, &model.Challenge{
		Token:            challenge.Token,
		KeyAuthorization: challenge.KeyAuthorization,
	})
}

// Delete leaves a challenge, which goes when the order's outcome is stored.
func (s *storage) Delete(ctx context.Context, key string) error {
	if strings.Contains(key, challengeFolder) {
		return nil
	}
	return s.store.RemoveAcmeFiles(ctx, key)
}

func (s *storage) Load(_ context.Context, key string) ([]byte, error) {
	if item := s.store.Writer.Snapshot().AcmeFile(key); item != nil {
		return slices.Clone(item.File), nil
	}
	return nil, fs.ErrNotExist
}

func (s *storage) Exists(ctx context.Context, key string) bool {
	_, err := s.Stat(ctx, key)
	return err == nil
}

func (s *storage) Stat(_ context.Context, key string) (certmagic.KeyInfo, error) {
	snapshot := s.store.Writer.Snapshot()
	if item := snapshot.AcmeFile(key); item != nil {
		return certmagic.KeyInfo{
			Key:        key,
			Modified:   item.ModifiedAt.AsTime(),
			Size:       int64(len(item.File)),
			IsTerminal: true,
		}, nil
	}
	for item := range snapshot.AcmeFiles(key + "/") {
		return certmagic.KeyInfo{Key: key, Modified: item.ModifiedAt.AsTime()}, nil
	}
	return certmagic.KeyInfo{}, fs.ErrNotExist
}

func (s *storage) List(_ context.Context, folder string, recursive bool) (keys []string, _ error) {
	folder += "/"
	for item := range s.store.Writer.Snapshot().AcmeFiles(folder) {
		name := strings.TrimPrefix(item.Name, state.AcmeFilePrefix+folder)
		if !recursive {
			name, _, _ = strings.Cut(name, "/")
		}
		keys = append(keys, folder+name)
	}
	if len(keys) == 0 {
		return nil, fs.ErrNotExist
	}
	return slices.Compact(keys), nil
}

func (s *storage) lock(name string) chan struct{} {
	lock, _ := s.locks.LoadOrStore(name, make(chan struct{}, 1))
	return lock.(chan struct{})
}

func (s *storage) Lock(ctx context.Context, name string) error {
	select {
	case s.lock(name) <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *storage) Unlock(_ context.Context, name string) error {
	select {
	case <-s.lock(name):
		return nil
	default:
		return fmt.Errorf("%s is not locked", name)
	}
}
