package daemon

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// The causes with which a signal ends a daemon's context.
var (
	errInterrupted = errors.New("interrupted")
	errTerminated  = errors.New("terminated")
)

// untilSignal returns a context that the first of these signals ends. A second then ends the process at once.
func untilSignal(parent context.Context, which ...os.Signal) (context.Context, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, which...)
	go func() {
		defer signal.Stop(signals)
		select {
		case received := <-signals:
			if received == syscall.SIGINT {
				end(errInterrupted)
			} else {
				end(errTerminated)
			}
		case <-ctx.Done():
		}
	}()
	return ctx, end
}

// ignoreSignals is signal.Ignore, but children do not inherit it.
func ignoreSignals(which ...os.Signal) { signal.Notify(make(chan os.Signal, 1), which...) }
