package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/state"
)

// errorCodes gives each error of a handler its code.
type errorCodes struct {
	serverOnly
	log *slog.Logger
}

func (e errorCodes) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		return response, e.code(request.Spec(), err)
	}
}

func (e errorCodes) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		return e.code(conn.Spec(), next(ctx, conn))
	}
}

var refusalCodes = map[refusal.Code]connect.Code{
	refusal.CodeInvalid:         connect.CodeInvalidArgument,
	refusal.CodeNotFound:        connect.CodeNotFound,
	refusal.CodeConflict:        connect.CodeFailedPrecondition,
	refusal.CodeUnauthenticated: connect.CodeUnauthenticated,
}

func (e errorCodes) code(call connect.Spec, err error) error {
	if _, coded := errors.AsType[*connect.Error](err); coded || err == nil {
		return err
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return connect.NewError(refusalCodes[refused.Code], err)
	}
	if _, ok := errors.AsType[*state.GapError](err); ok {
		return connect.NewError(connect.CodeOutOfRange, err)
	}
	if _, ok := errors.AsType[*state.UnavailableError](err); ok {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return connect.NewError(connect.CodeDeadlineExceeded, errors.New("the server did not finish in time"))
	}
	if errors.Is(err, context.Canceled) {
		// A caller that is still there to read this did not cancel the call itself.
		return connect.NewError(connect.CodeUnavailable, errors.New("the server is stopping"))
	}
	e.log.Error("a call failed", "call", call.Procedure, "error", err)
	return connect.NewError(connect.CodeInternal, err)
}

func fail(code connect.Code, message string) error {
	return connect.NewError(code, errors.New(message))
}

func denied(format string, args ...any) error {
	return connect.NewError(connect.CodePermissionDenied, fmt.Errorf(format, args...))
}
