package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/belay-run/belay/internal/cell"
	"github.com/belay-run/belay/internal/cell/keeper"
	"github.com/belay-run/belay/internal/platform/buildinfo"
	"github.com/belay-run/belay/internal/platform/wait"
)

// errRetired ends a daemon that has been replaced and has finished its requests.
var errRetired = errors.New("retired")

// serve runs the daemon under its supervisor's commands, and returns the error to exit with.
func (d *daemon) serve(parent context.Context, channel controlChannel) error {
	closeTelemetry, err := d.openTelemetry()
	if err != nil {
		return err
	}
	defer closeTelemetry()
	ctx, end := context.WithCancelCause(parent)
	go tuneGC(ctx, d.bbs != "")
	d.channel = channel
	d.retired = make(chan struct{})
	d.proxyExits = make(chan struct{}, 1)
	d.routerExits = make(chan struct{}, 1)
	d.core = newComponentGroup(ctx)
	d.routing = newComponentGroup(ctx)
	// The supervisor waits for the outcome of each command but msgResume, so no more than two are ever queued.
	commands := make(chan message, 2)
	go func() { // It ends with the control channel, which outlasts the daemon.
		if d.takesOver {
			defer os.Exit(1) // If the supervisor is killed, the data folder is unlocked, so this process must end too.
		}
		channel.receive(func(m message) {
			switch m.Kind {
			case msgTerminate:
				end(errTerminated)
			case msgInterrupt:
				end(errInterrupted)
			case msgExited:
				wait.Poke(d.proxyExits)
				wait.Poke(d.routerExits)
			default:
				select {
				case commands <- m:
				case <-ctx.Done():
				}
			}
		})
	}()

	channel.send(message{Kind: msgPrepared, Version: buildinfo.Version()})
	var applying sync.WaitGroup
	reason := d.handleCommands(ctx, commands, func() {
		if len(d.bundle.Apps)+len(d.bundle.Secrets) > 0 {
			admin := d.admin
			applying.Go(func() { d.apply(ctx, admin) })
		}
	})
	if !errors.Is(reason, errRetired) {
		end(nil)
	}
	applying.Wait()
	end(nil)
	return d.stop(reason)
}

// handleCommands carries out the supervisor's commands, and returns the reason to stop.
func (d *daemon) handleCommands(ctx context.Context, commands <-chan message, started func()) error {
	// resumed is set while the server and the cell start again, and failed while they run.
	var resumed chan error
	var failed <-chan struct{}
	var resuming sync.WaitGroup
	awaitResume := func() {
		d.core.fail(nil)
		resuming.Wait()
		resumed = nil
		failed = nil
	}
	defer awaitResume()
	for {
		select {
		case m := <-commands:
			switch m.Kind {
			case msgStart:
				_ = json.Unmarshal(m.Handoff, &d.handoff) // The first daemon has none.
				if err := d.start(); err != nil {
					return err
				}
				failed = d.core.ctx.Done()
				d.channel.send(message{Kind: msgReady})
				started()
			case msgYield:
				awaitResume()
				d.yield()
			case msgResume:
				result := make(chan error, 1)
				d.core = newComponentGroup(ctx)
				resumed = result
				resuming.Go(func() { result <- d.resume() })
			case msgRetire:
				d.sockets.close()
				if !d.hasRouter() && !d.cell {
					return errRetired
				}
				close(d.retired)
			default:
			}
		case err := <-resumed:
			resumed = nil
			if err == nil {
				failed = d.core.ctx.Done()
			} else if err := d.degrade(ctx, err); err != nil {
				return err
			}
		case <-failed:
			return context.Cause(d.core.ctx)
		case <-d.routing.ctx.Done():
			return context.Cause(d.routing.ctx)
		}
	}
}

// yield stops the server and the cell, so that the next daemon can start its own.
func (d *daemon) yield() {
	if err := d.stopCore(nil); err != nil {
		d.log.Warn("the server or the cell did not stop in good order", "error", err)
	}
	var state handoffState
	if d.healthChecks != nil {
		state.Checkers = d.healthChecks.Checkers()
	}
	text, _ := json.Marshal(state) // It holds nothing that could fail.
	d.channel.send(message{Kind: msgYielded, Handoff: text})
}

// resume undoes yield, after a failed upgrade.
func (d *daemon) resume() error {
	if err := d.startServer(); err != nil {
		return err
	}
	if err := d.startMetrics(); err != nil || !d.cell {
		return err
	}
	return d.core.await(d.startCell())
}

// degrade keeps only the router running in a daemon that cannot resume, as when the binary that failed has migrated the
// store. Without a router it returns the error to end with.
func (d *daemon) degrade(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !d.hasRouter() {
		return cause
	}
	d.log.Error("only the router runs on; install a belay that works, and send SIGHUP again",
		"error", errors.Join(cause, d.stopCore(nil)))
	d.core = newComponentGroup(ctx)
	return d.startMetrics()
}

// stop ends the daemon for a reason, and returns the error to exit with.
func (d *daemon) stop(reason error) error {
	d.sockets.close()
	signalled := errors.Is(reason, errInterrupted) || errors.Is(reason, errTerminated)
	var cause error
	if errors.Is(reason, errInterrupted) && d.stopInstances {
		cause = cell.ErrStopInstances
		if d.logFormat == "json" {
			d.log.Info("stopping the instances, which start again with `belay up`")
		} else {
			fmt.Fprintln(d.stderr, "Stopping the instances. They start again with `belay up`.")
		}
	} else if signalled {
		d.log.Info("stopping", "detail", reason.Error())
	}
	if signalled || errors.Is(reason, errRetired) {
		reason = nil
	}
	err := errors.Join(reason, d.routing.stop(nil))
	yielded := d.cellConfig.Dir != "" && !d.cellStarted
	err = errors.Join(err, d.stopCore(cause))
	if cause != nil && yielded {
		err = errors.Join(err, d.interruptKeeper())
	}
	return err
}

// interruptKeeper stops the instances for a daemon that has no cell just now.
func (d *daemon) interruptKeeper() error {
	k, err := keeper.Connect(context.Background(), d.cellConfig.Dir, d.cellConfig.Log)
	if err == nil {
		err = k.Interrupt()
	}
	if err != nil {
		return fmt.Errorf("stopping the instances: %w", err)
	}
	return nil
}
