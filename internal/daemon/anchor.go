package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// prepareTimeout is for a new binary to accept its flags, and startTimeout for it to load the state and serve.
	prepareTimeout = 30 * time.Second
	startTimeout   = time.Minute
	// dismissTimeout is for one that was too slow to stop in good order.
	dismissTimeout = 10 * time.Second
)

// anchor is the part of the process that the user started which no upgrade replaces. It holds the listening
// sockets, takes the signals, and ends as the current daemon does. That daemon is at first in the same
// process, and after each upgrade a child of it.
type anchor struct {
	binary  string
	sockets *sockets
	manager manager
	log     *slog.Logger

	current *generation
	// dismiss stops the daemons that have been replaced, and retiring waits for them.
	dismissed context.Context
	dismiss   context.CancelFunc
	retiring  sync.WaitGroup
	// exits has a value when one of those has ended.
	exits chan struct{}
}

// hold returns when the daemon has ended, be that the first or one that an upgrade has put in its place.
func (a *anchor) hold(parent context.Context, first func(*tie) error) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, release := untilSignal(parent, syscall.SIGINT, syscall.SIGTERM)
	defer release()
	a.dismissed, a.dismiss = context.WithCancel(context.WithoutCancel(parent))
	a.exits = make(chan struct{}, 1)

	a.current = inProcess(first)
	a.current.order(stepStart)
	if _, err := a.current.await(ctx, stepReady); err == nil { // If it is not, the loop finds out why.
		a.manager.ready("serving")
	}
	for ctx.Err() == nil && !a.current.ended() {
		select {
		case <-hangups:
			a.log.Info("upgrading", "binary", a.binary)
			a.manager.reloading()
			status := "serving"
			if err := a.upgrade(ctx); err != nil {
				status = "serving; the last upgrade failed, and the log says why"
				a.log.Error("the upgrade failed, and the running belay keeps serving", "binary", a.binary, "error", err)
			}
			a.manager.ready(status)
		case <-a.exits:
			a.current.order(stepExited)
		case <-a.current.done:
		case <-ctx.Done():
		}
	}

	a.manager.stopping()
	// The current one goes last, since the others' requests need its instances and their goodbyes its server.
	a.sockets.close()
	a.dismiss()
	a.retiring.Wait()
	if errors.Is(context.Cause(ctx), errInterrupted) {
		a.current.order(stepInterrupt)
	} else {
		a.current.order(stepTerminate)
	}
	<-a.current.done
	return a.current.err
}

// upgrade puts a daemon from the binary on disk in the current one's place, or leaves that one as it was.
func (a *anchor) upgrade(ctx context.Context) error {
	next, err := spawn(a.binary, a.sockets)
	if err != nil {
		return err
	}
	prepared, err := awaitWithin(ctx, next, stepPrepared, prepareTimeout)
	if err != nil {
		abandon(next, 0)
		return err
	}
	a.current.order(stepYield)
	yielded, err := a.current.await(ctx, stepYielded)
	if err == nil {
		next.tie.send(message{Step: stepStart, Legacy: yielded.Legacy})
		_, err = awaitWithin(ctx, next, stepReady, startTimeout)
	}
	if err != nil {
		abandon(next, dismissTimeout)
		if ctx.Err() == nil {
			a.current.order(stepResume)
			a.current.order(stepExited)
		}
		return err
	}

	a.retire(a.current)
	a.current = next
	a.log.Info("upgraded", "version", prepared.Version, "pid", next.process.Pid)
	return nil
}

func awaitWithin(ctx context.Context, g *generation, wanted step, limit time.Duration) (message, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was not %s after %s", wanted, limit))
	defer cancel()
	return g.await(ctx, wanted)
}

// abandon returns once a child that never served has gone.
func abandon(g *generation, patience time.Duration) {
	g.order(stepTerminate)
	select {
	case <-g.done:
	case <-time.After(patience):
		_ = g.process.Kill() // It may have just ended.
		<-g.done
	}
}

func (a *anchor) retire(old *generation) {
	old.order(stepRetire)
	a.retiring.Go(func() {
		select {
		case <-old.done:
		case <-a.dismissed.Done():
			old.order(stepTerminate)
			<-old.done
		}
		if old.err != nil {
			a.log.Error("the replaced belay failed", "error", old.err)
		} else {
			a.log.Info("the replaced belay has finished")
		}
		if old.process == nil {
			debug.FreeOSMemory() // An idle anchor would hold the first daemon's memory for minutes.
		}
		wait.Poke(a.exits)
	})
}
