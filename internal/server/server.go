// Package server puts a server together: the store, the writer, the controller and the API over TLS.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/api"
	"github.com/belay-run/belay/internal/client"
	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/sqlstore"
	"github.com/belay-run/belay/internal/state"
)

// StoreFile is the database in a server's data folder.
const StoreFile = "state.db"

const shutdownGrace = 2 * time.Second

// Config is what a server needs.
type Config struct {
	// Dir is the data folder, which the caller has locked.
	Dir string
	// Listener is the API's. Run closes it.
	Listener net.Listener
	// Addresses are where clients reach the listener.
	Addresses []string
	Log       *slog.Logger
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
	controller := control.New(writer, c.Log, control.Options{})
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

	web := &http.Server{
		Handler:           api.Handler(writer, controller, c.Log),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: issuer.certificate},
		HTTP2:             &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 15 * time.Second, WriteByteTimeout: time.Minute},
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		// Mostly failed handshakes, which any port scan or health check causes.
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
	}
	served := make(chan error, 1)
	group.Go(func() { served <- web.ServeTLS(c.Listener, "", "") })
	defer stop(ctx, web)

	if err := writeConfig(c.Dir, admin); err != nil {
		return err
	}
	c.Ready(admin)
	select {
	case err := <-served:
		return fmt.Errorf("serve the API: %w", err)
	case <-ctx.Done():
		return nil
	}
}

func stop(ctx context.Context, web *http.Server) {
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close() // Whoever is left has stopped reading.
	}
}
