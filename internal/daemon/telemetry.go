package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/metrics"
	"github.com/belay-run/belay/internal/platform/vitals"
	"github.com/belay-run/belay/internal/router/accesslog"
)

// openTelemetry makes what the components report to. It changes nothing that a failed upgrade would have to undo.
func (d *daemon) openTelemetry() (closeAll func(), err error) {
	if d.metrics != "" {
		d.registry = new(metrics.Registry)
		d.registry.Add(d.collect)
	}
	var to io.WriteCloser = nopCloser{d.stdout}
	switch d.accessLog {
	case "":
		return func() {}, nil
	case "-":
	default:
		to, err = accesslog.OpenFile(d.accessLog)
		if err != nil {
			return nil, fmt.Errorf("--access-log: %w", err)
		}
	}
	d.access = accesslog.New(to, d.logger("router"))
	d.registry.Add(d.access.Collect)
	return d.access.Close, nil
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

func (d *daemon) collect(s *metrics.Scrape) {
	s.Gauge("belay_build_info", "Always 1, with the version that serves.", "version").Put(1, buildinfo.Version())
	if disk := vitals.Disk(d.dataDir); disk.GetProblem() == "" {
		s.Gauge("belay_data_dir_size_bytes", "The size of the data folder's file system.").Put(float64(disk.GetSize()))
		s.Gauge("belay_data_dir_free_bytes", "What is free of it.").Put(float64(disk.GetFree()))
	}
}

// startMetrics serves among the components that stop first in an upgrade, so that one process answers at a time.
// Meanwhile a scrape waits in the kernel.
func (d *daemon) startMetrics() error {
	if err := d.openListeners("metrics"); err != nil || d.metrics == "" {
		return err
	}
	listener := d.listeners["metrics"]
	d.core.start(func(ctx context.Context, _ func()) error {
		return serveMetrics(ctx, listener, d.registry.Handler(d.log), d.log)
	})
	return nil
}

// serveMetrics answers every connection that it has accepted. Shutdown would drop one whose request is on its way.
func serveMetrics(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	const grace = time.Second
	var open sync.WaitGroup
	web := &http.Server{
		Handler:           handler,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    16 << 10,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				open.Add(1)
			case http.StateClosed:
				open.Done()
			default:
			}
		},
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	err := web.Serve(listener)
	web.SetKeepAlivesEnabled(false)
	defer time.AfterFunc(grace, func() { _ = web.Close() }).Stop()
	open.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("--metrics: %w", err)
}
