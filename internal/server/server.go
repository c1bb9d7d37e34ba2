// Package server puts a server together: the store, the writer, the controller and the APIs over TLS.
//
// On PostgreSQL several servers share a store. The one that holds the lease leads: it alone loads the state
// and writes. The others pass every call on to it, so any server answers any call, and never from an old state.
package server

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/platform/metrics"
	"github.com/belay-run/belay/internal/server/api"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/certs"
	"github.com/belay-run/belay/internal/server/certs/acme"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/seal"
	"github.com/belay-run/belay/internal/server/sqlstore"
	"github.com/belay-run/belay/internal/server/state"
)

// StoreFile is the database in a server's data folder.
const StoreFile = "state.db"

// KeyPath is the key file that was named, or else the one in a data folder.
func KeyPath(dir, named string) string { return cmp.Or(named, filepath.Join(dir, "key")) }

// Config is what a server needs.
type Config struct {
	// Dir is the data folder, which the caller has locked.
	Dir string
	// Database is the URL of a PostgreSQL database, or empty for SQLite in the data folder.
	Database string
	// KeyFile holds the key that encrypts the store, or is empty for the one in the data folder.
	KeyFile string
	// Listener is the API's. Run closes it.
	Listener net.Listener
	// Addresses are where clients reach the listener. Other servers use the first.
	Addresses []string
	// BBS is nil if the BBS API is off. The apps and tasks that came through it keep running.
	BBS *BBS
	// UnrouteDelay is how long routers that follow the BBS API get to drop an instance.
	UnrouteDelay time.Duration
	// ACME is with whom this server orders certificates while it leads.
	ACME certs.Account
	Log  *slog.Logger
	// Metrics may be nil.
	Metrics *metrics.Registry
	// Ready is called once the API serves, with what has been written to client.yaml.
	Ready func(client.Config)
}

// server is one run of a server.
type server struct {
	Config
	dispatcher *dispatcher
	key        *seal.Key
	// fail ends the run, with a cause that Run returns.
	fail  func(error)
	parts sync.WaitGroup

	counters counters
	calls    *api.Calls
	// issuer is the one that the API serves with, and others the other servers' addresses. Both are nil at first.
	issuer atomic.Pointer[auth.Issuer]
	others atomic.Pointer[[]string]
}

// Check says why Run could not open a store that is in use, with the key file as it is now. It changes nothing.
func Check(ctx context.Context, c Config) error {
	keyFile, err := seal.Find(KeyPath(c.Dir, c.KeyFile))
	if err != nil {
		return err
	}
	var id string
	if c.Database == "" {
		id, err = sqlstore.PeekSQLite(ctx, filepath.Join(c.Dir, StoreFile))
	} else {
		id, err = sqlstore.PeekPostgres(ctx, c.Database)
	}
	if err == nil {
		_, err = keyFile.For("the store", id)
	}
	return err
}

// Run serves until ctx ends.
func Run(parent context.Context, c Config) (err error) {
	defer c.Listener.Close()
	// Why the parent ended is not the business of the calls that end with it.
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	defer context.AfterFunc(parent, cancel)()
	var first sync.Once
	var failure error
	s := &server{Config: c, dispatcher: newDispatcher(), calls: api.NewCalls(), fail: func(err error) {
		if err != nil && ctx.Err() == nil {
			first.Do(func() { failure = err })
		}
		cancel()
	}}
	defer c.Metrics.Add(s.collect)()
	defer c.Metrics.Add(s.calls.Collect)()

	keyFile, err := seal.Find(KeyPath(c.Dir, c.KeyFile))
	if err != nil {
		return err
	}
	var shared *sqlstore.Postgres
	if c.Database == "" {
		store, err := s.openSQLite(ctx, keyFile)
		if err != nil {
			return adviseOnDamage(err, c.Dir)
		}
		defer store.Close()
		s.parts.Go(func() { s.fail(adviseOnDamage(s.lead(ctx, store, func() bool { return true }), c.Dir)) })
	} else {
		shared, err = sqlstore.ConnectPostgres(ctx, c.Database)
		if err != nil {
			return err
		}
		defer shared.Close()
		if err := s.joinDatabase(ctx, keyFile, shared); err != nil {
			return err
		}
		s.parts.Go(func() { s.runElections(ctx, shared) })
	}
	s.fail(s.open(ctx, shared))
	s.parts.Wait()
	return failure
}

// openSQLite opens the data folder's store, and sets the server's key.
func (s *server) openSQLite(ctx context.Context, keyFile seal.KeyFile) (*sqlstore.SQLite, error) {
	if err := checkNoDatabaseMarker(s.Dir); err != nil {
		return nil, err
	}
	if err := checkFileNotLost(ctx, s.Dir); err != nil {
		return nil, err
	}
	store, err := sqlstore.OpenSQLite(ctx, filepath.Join(s.Dir, StoreFile))
	if err != nil {
		return nil, err
	}
	s.key, err = keyFile.Unlock(ctx, store)
	if err != nil {
		_ = store.Close() // The cause matters.
		return nil, err
	}
	return store, nil
}

// joinDatabase makes a shared store ready for use, and sets the server's key.
func (s *server) joinDatabase(ctx context.Context, keyFile seal.KeyFile, store *sqlstore.Postgres) (err error) {
	if err := checkDatabaseNotLost(ctx, s.Dir, store); err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	s.key, err = keyFile.Unlock(ctx, store)
	if err != nil {
		return err
	}
	if err := checkFirstSharedStart(ctx, s.Dir, s.key, store); err != nil {
		return err
	}
	return writeDatabaseMarker(s.Dir, store.String())
}

// runACME is a part of leading.
func (s *server) runACME(ctx context.Context, writer *state.Writer, controller *control.Controller) {
	store := certs.Store{Writer: writer, Routers: controller.Machines.Routers}
	acme.Run(ctx, store, acme.Config{Account: s.ACME, Taken: s.Listener.Addr().(*net.TCPAddr), Log: s.Log})
}

// open serves, once there is a leader, until ctx ends. shared is nil for a server that is alone.
func (s *server) open(ctx context.Context, shared *sqlstore.Postgres) error {
	leader, err := s.dispatcher.await(ctx, nil)
	if err != nil {
		return err
	}
	s.issuer.Store(leader.issuer)
	s.parts.Go(func() {
		s.fail(serve(ctx, s.Listener, leader.issuer.ServerConfig(), s.withVitals(s.dispatcher.api()), s.Log))
	})
	if s.BBS != nil {
		s.parts.Go(func() { s.fail(serve(ctx, s.BBS.Listener, s.BBS.TLS.serverTLS(), s.dispatcher.bbs(), s.Log)) })
	}
	return s.runClientFile(ctx, leader.issuer, shared)
}
