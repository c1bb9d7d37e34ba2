package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/platform/wait"
)

const (
	// CallTimeout is how long a cell or a router should wait for the answer to one call.
	CallTimeout = 15 * time.Second

	silenceLimit = 4 * apiv1.Heartbeat
	firstPause   = 25 * time.Millisecond
	longestPause = time.Second
)

// ErrSilent says that a stream has missed its heartbeats.
var ErrSilent = errors.New("the server has gone silent")

// Follow opens a stream that has heartbeats and hands each message to each, until the server ends it
// (nil), it breaks or goes silent, or each fails.
func Follow[Request, Response any](
	ctx context.Context,
	open func(context.Context, *Request) (*connect.ServerStreamForClient[Response], error),
	request *Request,
	each func(*Response) error,
) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(CallTimeout, func() { cancel(ErrSilent) })
	defer silence.Stop()
	explain := func(err error) error {
		if err != nil && errors.Is(context.Cause(ctx), ErrSilent) {
			return connect.NewError(connect.CodeUnavailable, ErrSilent)
		}
		return err
	}

	stream, err := open(ctx, request)
	if err != nil {
		return explain(err)
	}
	defer func() {
		cancel(nil) // Close reads to the end, which a stream that is still open would never reach.
		_ = stream.Close()
	}()
	for stream.Receive() {
		silence.Stop() // The time that each takes is not the server's silence.
		if err := each(stream.Msg()); err != nil {
			return err
		}
		silence.Reset(silenceLimit)
	}
	return explain(stream.Err())
}

// Transient reports whether the same call may succeed later: the server could not be reached, went
// away, or cannot commit just now. Any other error is the server's final answer, or did not come from a call.
func Transient(err error) bool {
	failure, ok := errors.AsType[*connect.Error](err)
	if !ok || errors.Is(err, ErrOtherCluster) {
		return false
	}
	if !connect.IsWireError(failure) {
		return true
	}
	switch failure.Code() {
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled, connect.CodeInternal,
		connect.CodeUnknown:
		return true
	default:
		return false
	}
}

// Retry calls attempt until it succeeds, its error is not Transient, or ctx ends. If failed is not nil,
// it is called with the first failure of each outage.
func Retry(ctx context.Context, failed func(error), attempt func(context.Context) error) error {
	pause := firstPause
	for {
		began := time.Now()
		err := attempt(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !Transient(err) {
			return err
		}
		if time.Since(began) > CallTimeout {
			pause = firstPause // It worked for a while, so this is a new outage.
		}
		if pause == firstPause && failed != nil {
			failed(err)
		}
		// The jitter keeps a thousand cells from returning at once.
		if !wait.For(ctx, pause/2+rand.N(pause/2)) { //nolint:gosec // Jitter needs no secrecy.
			return context.Cause(ctx)
		}
		pause = min(2*pause, longestPause)
	}
}
