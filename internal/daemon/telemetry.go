package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/belay-run/belay/internal/accesslog"
	"github.com/belay-run/belay/internal/buildinfo"
	"github.com/belay-run/belay/internal/metrics"
	"github.com/belay-run/belay/internal/vitals"
)

// openTelemetry makes what the parts report to. It changes nothing that a failed upgrade would have to undo.
func (d *daemon) openTelemetry() (closeAll func(), err error) {
	if d.metrics != "" {
		d.registry = new(metrics.Registry)
		d.registry.Add(d.collect)
	}
	var to io.WriteCloser = unclosed{d.stdout}
	switch d.accessLog {
	case "":
		return func() {}, nil
	case "-":
	default:
		if to, err = accesslog.OpenFile(d.accessLog); err != nil {
			return nil, fmt.Errorf("--access-log: %w", err)
		}
	}
	d.access = accesslog.New(to, d.logOf("router"))
	d.registry.Add(d.access.Collect)
	return d.access.Close, nil
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

func (d *daemon) collect(s *metrics.Scrape) {
	s.Gauge("belay_build_info", "Always 1, with the version that serves.", "version").Put(1, buildinfo.Version())
	if disk := vitals.Disk(d.dir); disk.GetProblem() == "" {
		s.Gauge("belay_data_dir_size_bytes", "The size of the data folder's file system.").Put(float64(disk.GetSize()))
		s.Gauge("belay_data_dir_free_bytes", "What is free of it.").Put(float64(disk.GetFree()))
	}
}

// startMetrics serves among the parts that yield in an upgrade, so that one process answers at a time.
// Meanwhile a scrape waits in the kernel.
func (d *daemon) startMetrics() (err error) {
	if d.metricsListener, err = d.sockets.listener("metrics"); err != nil || d.metricsListener == nil {
		return err
	}
	listener := d.metricsListener
	d.parts.start(func(ctx context.Context, _ func()) error {
		web := &http.Server{
			Handler: d.registry.Handler(d.log), ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
			ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 16 << 10,
		}
		defer web.Close()
		served := make(chan error, 1)
		go func() { served <- web.Serve(listener) }()
		select {
		case err := <-served:
			return fmt.Errorf("--metrics: %w", err)
		case <-ctx.Done():
		}
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = web.Shutdown(grace) // Whatever it leaves is closed next.
		<-served
		return nil
	})
	return nil
}
