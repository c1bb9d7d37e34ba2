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

// interruptError is the cause of a context that the user ended, by a signal or by --timeout.
type interruptError struct {
	code int
	// prefix starts the message, which goes on with what the command was waiting for.
	prefix string
}

func (e *interruptError) Error() string { return e.prefix }

// untilSignal ends the context at any of the signals. Calling stop restores their usual effect.
func untilSignal(ctx context.Context, signals ...os.Signal) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, signals...)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case received := <-caught:
			number, _ := received.(syscall.Signal)
			cancel(&interruptError{code: exitSignal + int(number), prefix: "stopped waiting for"})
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
// be sent to the server, and a call that the server ended first would look like an outage.
func untilTimeout(ctx context.Context, timeout time.Duration) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if timeout == 0 {
		return ctx, func() { cancel(nil) }
	}
	timer := time.AfterFunc(timeout, func() {
		cancel(&interruptError{code: exitTimeout, prefix: fmt.Sprintf("timed out after %s, waiting for", timeout)})
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// interrupted is the error of a command whose context ended while it awaited something.
func interrupted(ctx context.Context, awaited string) error {
	cause := context.Cause(ctx)
	if stop, ok := errors.AsType[*interruptError](cause); ok {
		return &exitError{code: stop.code, cause: fmt.Errorf("%s %s", stop.prefix, awaited)}
	}
	return cause
}

// interruptibly calls a function that reads stdin. Such a read cannot be cancelled, so if ctx ends first, it is left
// to end with the process.
func interruptibly[T any](ctx context.Context, awaited string, readStdin func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = readStdin()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, interrupted(ctx, awaited)
	}
}
