package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// stopError is the cause of a context that the user ended, by a signal or by --timeout.
type stopError struct {
	code int
	// how leads up to the thing that was awaited.
	how string
}

func (e *stopError) Error() string { return e.how }

// untilSignal ends the context at any of the signals. Release gives them back their usual effect.
func untilSignal(ctx context.Context, signals ...os.Signal) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, signals...)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case received := <-caught:
			number, _ := received.(syscall.Signal)
			cancel(&stopError{code: exitSignal + int(number), how: "stopped waiting for"})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(caught)
		cancel(nil)
		<-done
	}
}

// untilTimeout ends the context after the timeout, unless that is zero. It sets no deadline: that would
// travel to the server, whose ending the call first would look like an outage.
func untilTimeout(ctx context.Context, timeout time.Duration) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if timeout == 0 {
		return ctx, func() { cancel(nil) }
	}
	timer := time.AfterFunc(timeout, func() {
		cancel(&stopError{code: exitTimeout, how: fmt.Sprintf("timed out after %s, waiting for", timeout)})
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// stopped is the error of a command whose context ended while it awaited something.
func stopped(ctx context.Context, awaited string) error {
	cause := context.Cause(ctx)
	if stop, ok := errors.AsType[*stopError](cause); ok {
		return &exitError{code: stop.code, cause: fmt.Errorf("%s %s", stop.how, awaited)}
	}
	return cause
}
