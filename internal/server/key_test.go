package server

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/sqlstore/pgtest"
	"github.com/belay-run/belay/internal/server/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a store of either kind, and the first server's data folder.
type site struct {
	Config
	// raw is what a thief would get: the SQLite files, or a dump.
	raw func() []byte
}

func onBoth(t *testing.T, test func(*testing.T, site)) {
	t.Run("SQLite", func(t *testing.T) {
		dir := t.TempDir()
		test(t, site{Config{Dir: dir}, func() (all []byte) {
			paths, _ := filepath.Glob(filepath.Join(dir, StoreFile+"*"))
			for _, path := range paths {
				data, err := os.ReadFile(path)
				must(t, err)
				all = append(all, data...)
			}
			return all
		}})
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		db := pgtest.Start(t)
		test(t, site{Config{Dir: t.TempDir(), Database: db.URL}, db.Dump})
	})
}

// running is a server that has become ready, or has failed before that.
type running struct {
	client.Config
	// stop returns what Run did, and so does wait, without asking it to.
	stop, wait func() error
	failure    error
}

func launch(t *testing.T, c Config) running {
	var r running
	c.Listener, r.failure = net.Listen("tcp", "127.0.0.1:0")
	if r.failure != nil {
		return r
	}
	ctx, cancel := context.WithCancel(t.Context())
	ready := make(chan client.Config, 1)
	done := make(chan struct{})
	c.Addresses, c.Log, c.Ready = []string{c.Listener.Addr().String()}, slog.New(slog.DiscardHandler),
		func(c client.Config) { ready <- c }
	var err error
	go func() {
		defer close(done)
		err = Run(ctx, c)
	}()
	r.wait = func() error {
		<-done
		return err
	}
	r.stop = func() error {
		cancel()
		return r.wait()
	}
	t.Cleanup(func() { _ = r.stop() })
	select {
	case r.Config = <-ready:
	case <-done:
		r.failure = err
	}
	return r
}

// load reads a store that no server is using.
func load(t *testing.T, c Config) *state.Snapshot {
	t.Helper()
	key, err := seal.ReadFile(KeyPath(c.Dir, c.KeyFile))
	must(t, err)
	var store state.Store
	if c.Database == "" {
		db, err := sqlstore.OpenSQLite(t.Context(), filepath.Join(c.Dir, StoreFile))
		must(t, err)
		defer db.Close()
		store = db
	} else {
		db, err := sqlstore.OpenPostgres(t.Context(), c.Database)
		must(t, err)
		defer db.Close()
		_, err = db.Campaign(t.Context(), "", time.Hour)
		must(t, err)
		defer func() { must(t, db.Resign(t.Context())) }()
		store = db
	}
	writer, err := state.Open(t.Context(), key.Store(store), slog.New(slog.DiscardHandler))
	must(t, err)
	return writer.Snapshot()
}

func shows(raw, value []byte) bool {
	return bytes.Contains(raw, value) || bytes.Contains(raw, []byte(hex.EncodeToString(value)))
}

func TestTheStoreShowsNeitherTheAuthoritysKeyNorAnEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		server := launch(t, s.Config)
		must(t, server.failure)
		grant(t, dial(t, server.Config), &apiv1.CreateTokenRequest{
			Role: apiv1.TokenRole_TOKEN_ROLE_READ,
			Name: "in-an-event",
		})
		raw := s.raw()
		must(t, server.stop())
		raw = append(raw, s.raw()...)

		snapshot := load(t, s.Config)
		for token := range snapshot.Tokens() {
			if !shows(raw, []byte(token.Id)) {
				t.Errorf("the search does not even find the name of the record %s", token.Id)
			}
		}
		if shows(raw, snapshot.Authority().Key) || shows(raw, []byte("in-an-event")) {
			t.Error("a value is stored in the clear")
		}
		if info, err := os.Stat(filepath.Join(s.Dir, "key")); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the key file is %v, %v", info, err)
		}
	})
}

func TestABadKeyFileStopsAServerAndChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, s site) {
		refusals := func(c Config) {
			t.Helper()
			for text, want := range map[string]string{
				"":                       "is missing",
				"hunter2":                "holds no key",
				strings.Repeat("ab", 32): "is the wrong one",
			} {
				c.KeyFile = filepath.Join(t.TempDir(), "key")
				if text != "" {
					must(t, os.WriteFile(c.KeyFile, []byte(text), 0o600))
				}
				if err := launch(t, c).failure; err == nil || !strings.Contains(err.Error(), c.KeyFile+" "+want) {
					t.Errorf("got %v, want %q", err, want)
				}
				after, err := os.ReadFile(c.KeyFile)
				if string(after) != text || text == "" && !errors.Is(err, fs.ErrNotExist) {
					t.Errorf("the key file was %q, and is %q, %v", text, after, err)
				}
			}
		}
		first := launch(t, s.Config)
		must(t, first.failure)
		if s.Database != "" {
			refusals(Config{Dir: t.TempDir(), Database: s.Database}) // As a standby.
		}
		must(t, first.stop())
		before := s.raw()
		refusals(s.Config)
		if !bytes.Equal(s.raw(), before) {
			t.Error("the store has changed")
		}
		if again := launch(t, s.Config); again.failure != nil || again.Token != first.Token {
			t.Errorf("with its key it has another token, or %v", again.failure)
		}
	})
}

func TestNewServersThatRaceWithKeysOfTheirOwnEndWithOne(t *testing.T) {
	url := pgtest.Start(t).URL
	root := t.TempDir()
	servers := make([]running, 4)
	var group sync.WaitGroup
	for i := range servers {
		dir := filepath.Join(root, string(rune('a'+i)))
		must(t, os.Mkdir(dir, 0o700))
		group.Go(func() { servers[i] = launch(t, Config{Dir: dir, Database: url}) })
	}
	group.Wait()
	ready := 0
	for _, server := range servers {
		if server.failure == nil {
			ready++
		} else if !strings.Contains(server.failure.Error(), "copy the cluster's key file") {
			t.Error(server.failure)
		}
	}
	if keys, _ := filepath.Glob(filepath.Join(root, "*", "*key*")); ready != 1 || len(keys) != 1 {
		t.Errorf("%d servers run, and the keys are %q", ready, keys)
	}
}

func TestAServerThatHasUsedPostgreSQLDoesNotFallBackToSQLite(t *testing.T) {
	dir := t.TempDir()
	first := launch(t, Config{Dir: dir, Database: pgtest.Start(t).URL})
	must(t, first.failure)
	must(t, first.stop())
	if err := launch(t, Config{Dir: dir}).failure; err == nil || !strings.Contains(err.Error(), "--db") {
		t.Errorf("without the URL, got %v", err)
	}
	if _, err := os.Stat(filepath.Join(dir, StoreFile)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a store was made: %v", err)
	}
}

func TestAnUnreachableDatabaseLeavesNoKeyFile(t *testing.T) {
	dir := t.TempDir()
	err := launch(t, Config{Dir: dir, Database: "postgres://belay@/shop?host=" + t.TempDir()}).failure
	left, _ := os.ReadDir(dir)
	if err == nil || !strings.Contains(err.Error(), "the database shop at") || len(left) > 0 {
		t.Errorf("got %v, and the files %v", err, left)
	}
}
