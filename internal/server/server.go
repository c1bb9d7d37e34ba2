// Package server puts a server together: the store, the writer, the controller and the APIs over TLS.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/api"
	"github.com/belay-run/belay/internal/bbs"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/sqlstore"
	"github.com/belay-run/belay/internal/state"
)

// StoreFile is the database in a server's data folder.
const StoreFile = "state.db"

// Config is what a server needs.
type Config struct {
	// Dir is the data folder, which the caller has locked.
	Dir string
	// Listener is the API's. Run closes it.
	Listener net.Listener
	// Addresses are where clients reach the listener.
	Addresses []string
	// BBS is nil if the BBS API is off. What came through it is looked after all the same.
	BBS *BBS
	// UnrouteDelay is how long routers that follow the BBS API get to drop an instance.
	UnrouteDelay time.Duration
	Log          *slog.Logger
	// Ready is called once the API serves, with what has been written to client.yaml.
	Ready func(client.Config)
}

// Run serves until ctx ends.
func Run(ctx context.Context, c Config) (err error) {
	defer c.Listener.Close()
	store, err := sqlstore.OpenSQLite(ctx, filepath.Join(c.Dir, StoreFile))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	writer, err := state.Open(ctx, store, c.Log)
	if err != nil {
		return err
	}

	// The writer outlasts the API, so that calls under way get their answers.
	guest := bbs.NewGuest(c.Log)
	controller := control.New(writer, c.Log, control.Options{Guest: guest, GuestUnrouteDelay: c.UnrouteDelay})
	writing, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	var group sync.WaitGroup
	defer group.Wait()
	defer stopWriting()
	group.Go(func() { controller.Run(writing) })

	authority, err := controller.EnsureAuthority(ctx, newAuthority)
	if err != nil {
		return fmt.Errorf("make the certificate authority: %w", err)
	}
	issuer, err := newIssuer(authority, c.Addresses)
	if err != nil {
		return err
	}
	admin, err := adminConfig(ctx, c, writer, controller)
	if err != nil {
		return err
	}

	// The parts that serve end with the first of them that fails, as well as with ctx.
	ctx, fail := context.WithCancelCause(ctx)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer fail(nil)
	serving.Go(func() {
		config := &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: issuer.certificate}
		fail(serve(ctx, c.Listener, config, api.Handler(writer, controller, c.Log), c.Log))
	})
	if c.BBS != nil {
		serving.Go(func() {
			fail(serve(ctx, c.BBS.Listener, c.BBS.TLS.serving(), bbs.Handler(writer, controller, guest, c.Log), c.Log))
		})
		serving.Go(func() { bbs.RunCallbacks(ctx, writer, c.BBS.TLS.calling(), c.Log) })
	}

	if err := writeConfig(c.Dir, admin); err != nil {
		return err
	}
	c.Ready(admin)
	<-ctx.Done()
	if failure, ok := errors.AsType[*serveError](context.Cause(ctx)); ok {
		return failure
	}
	return nil
}
