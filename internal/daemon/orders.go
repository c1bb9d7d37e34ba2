package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/manifest"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/wait"
)

// errRetired ends a daemon that has been replaced and has finished its requests.
var errRetired = errors.New("retired")

// serve runs the daemon as its anchor orders, and returns the error to exit with. Orphaned is called if the
// anchor goes first.
func (d *daemon) serve(parent context.Context, t *tie, bundle manifest.Bundle, orphaned func()) error {
	closeTelemetry, err := d.openTelemetry()
	if err != nil {
		return err
	}
	defer closeTelemetry()
	ctx, end := context.WithCancelCause(parent)
	go tuneGC(ctx, d.bbs != "")
	d.tie, d.retired = t, make(chan struct{})
	d.proxyExits, d.routerExits = make(chan struct{}, 1), make(chan struct{}, 1)
	d.parts, d.routing = newParts(ctx), newParts(ctx)
	// The anchor waits for the outcome of all but stepResume, so no more than two are ever queued.
	orders := make(chan message, 2)
	go func() { // It ends with the tie, which outlasts the daemon.
		defer orphaned()
		t.receive(func(m message) {
			switch m.Step {
			case stepTerminate:
				end(errTerminated)
			case stepInterrupt:
				end(errInterrupted)
			case stepExited:
				wait.Poke(d.proxyExits)
				wait.Poke(d.routerExits)
			default:
				select {
				case orders <- m:
				case <-ctx.Done():
				}
			}
		})
	}()

	t.send(message{Step: stepPrepared, Version: buildinfo.Version()})
	var applying sync.WaitGroup
	reason := d.obey(ctx, orders, func() {
		if admin := d.admin; len(bundle.Apps)+len(bundle.Secrets) > 0 {
			applying.Go(func() { d.apply(ctx, admin, bundle) })
		}
	})
	if !errors.Is(reason, errRetired) {
		end(nil)
	}
	applying.Wait()
	end(nil)
	return d.stop(reason)
}

// obey returns the reason to stop.
func (d *daemon) obey(ctx context.Context, orders <-chan message, started func()) error {
	// resumed is set while the server and the cell start again, and failed while they run.
	var resumed chan error
	var failed <-chan struct{}
	var resuming sync.WaitGroup
	awaitResume := func() {
		d.parts.fail(nil)
		resuming.Wait()
		resumed, failed = nil, nil
	}
	defer awaitResume()
	for {
		select {
		case m := <-orders:
			switch m.Step {
			case stepStart:
				_ = json.Unmarshal(m.Legacy, &d.legacy) // The first daemon has none.
				if err := d.start(); err != nil {
					return err
				}
				failed = d.parts.ctx.Done()
				d.tie.send(message{Step: stepReady})
				started()
			case stepYield:
				awaitResume()
				d.yield()
			case stepResume:
				result := make(chan error, 1)
				d.parts, resumed = newParts(ctx), result
				resuming.Go(func() { result <- d.resume() })
			case stepRetire:
				d.sockets.close()
				if !d.routes() && !d.cell {
					return errRetired
				}
				close(d.retired)
			default:
			}
		case err := <-resumed:
			resumed = nil
			if err == nil {
				failed = d.parts.ctx.Done()
			} else if err := d.limp(ctx, err); err != nil {
				return err
			}
		case <-failed:
			return context.Cause(d.parts.ctx)
		case <-d.routing.ctx.Done():
			return context.Cause(d.routing.ctx)
		}
	}
}

func (d *daemon) yield() {
	if err := d.stopParts(nil); err != nil {
		d.log.Warn("the server or the cell did not stop in good order", "error", err)
	}
	var left legacy
	if d.checks != nil {
		left.Checkers = d.checks.Checkers()
	}
	text, _ := json.Marshal(left) // It holds nothing that could fail.
	d.tie.send(message{Step: stepYielded, Legacy: text})
}

func (d *daemon) resume() error {
	if d.server {
		if err := d.startServer(); err != nil {
			return err
		}
	}
	if err := d.startMetrics(); err != nil || !d.cell {
		return err
	}
	return d.parts.await(d.startCell())
}

// limp keeps the router of a daemon that cannot resume, as when the binary that failed has migrated the
// store. Without a router it returns the error to end with.
func (d *daemon) limp(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !d.routes() {
		return cause
	}
	d.log.Error("only the router runs on; install a belay that works, and send SIGHUP again",
		"error", errors.Join(cause, d.stopParts(nil)))
	d.parts = newParts(ctx)
	return d.startMetrics()
}

// stop ends the daemon for a reason, and returns the error to exit with.
func (d *daemon) stop(reason error) error {
	d.sockets.close()
	var cause error
	if errors.Is(reason, errInterrupted) && d.stopInstances {
		cause = cell.ErrStopInstances
		if d.logFormat == "json" {
			d.log.Info("stopping the instances, which start again with `belay up`")
		} else {
			fmt.Fprintln(d.stderr, "Stopping the instances. They start again with `belay up`.")
		}
	} else if errors.Is(reason, errInterrupted) || errors.Is(reason, errTerminated) {
		d.log.Info("stopping", "detail", reason.Error())
	}
	if errors.Is(reason, errInterrupted) || errors.Is(reason, errTerminated) || errors.Is(reason, errRetired) {
		reason = nil
	}
	err := errors.Join(reason, d.routing.stop(nil))
	yielded := d.offer.Dir != "" && !d.cellStarted
	err = errors.Join(err, d.stopParts(cause))
	if cause != nil && yielded {
		err = errors.Join(err, d.interruptKeeper())
	}
	return err
}

// interruptKeeper stops the instances for a daemon that has no cell just now.
func (d *daemon) interruptKeeper() error {
	k, err := keeper.Connect(context.Background(), d.offer.Dir, d.offer.Log)
	if err == nil {
		err = k.Interrupt()
	}
	if err != nil {
		return fmt.Errorf("stopping the instances: %w", err)
	}
	return nil
}
