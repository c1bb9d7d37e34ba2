// Package api serves the native API: it decides who may call what, turns requests into commands and
// snapshots into views, and feeds cells, routers and people the changes that concern them.
//
// Handlers return the errors of package control and package state, which are given their codes in one place.
// Reads use snapshots, and watches pull, so no caller can hold up the writer.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/server/api/feeds"
	"github.com/belay-run/belay/internal/server/control"
	"github.com/belay-run/belay/internal/server/overview"
	"github.com/belay-run/belay/internal/server/state"
	"github.com/belay-run/belay/internal/server/uploads"
)

const maxRequestBytes = 4 << 20

type service struct {
	writer    *state.Writer
	control   *control.Controller
	relay     *relay
	backups   Backups
	uploads   *uploads.Store
	usages    usages
	resyncing sync.Mutex
	routes    feeds.PublicTable
	calls     *Calls
	// examiner may be nil. examining is full during an examination.
	examiner  Examiner
	examining chan struct{}
	firewalls firewalls
	// serverAddresses may be nil.
	serverAddresses func() []string
}

// Option gives a Handler what only a whole server has.
type Option func(*service)

// WithCalls has the calls counted there.
func WithCalls(calls *Calls) Option { return func(s *service) { s.calls = calls } }

// WithExaminer has examinations include the servers and the database.
func WithExaminer(examiner Examiner) Option { return func(s *service) { s.examiner = examiner } }

// Handler serves every service of the API. It must be served over TLS.
func Handler(
	writer *state.Writer,
	controller *control.Controller,
	backups Backups,
	sources *uploads.Store,
	log *slog.Logger,
	with ...Option,
) http.Handler {
	s := &service{writer: writer, control: controller, relay: newRelay(), backups: backups, uploads: sources}
	s.usages.cells, s.calls, s.examining = map[string]cellUsage{}, NewCalls(), make(chan struct{}, 1)
	for _, option := range with {
		option(s)
	}
	options := connect.WithHandlerOptions(strictJSON(), connect.WithReadMaxBytes(maxRequestBytes),
		connect.WithInterceptors(s.calls, errorCodes{log}, limits{writer}, withHistory(writer)))

	mux := http.NewServeMux()
	mux.Handle(apiv1.NewClusterServiceHandler(s, options))
	mux.Handle(apiv1.NewMachineServiceHandler(s, options))
	mux.Handle(apiv1.NewCellServiceHandler(s, options))
	mux.Handle(apiv1.NewRouterServiceHandler(s, options))
	mux.Handle(apiv1.NewSourceServiceHandler(s, options))
	mux.Handle(apiv1.NewOverviewServiceHandler(overview.New(writer, controller, tokenOf, s.usageOn), options))
	return guard(writer, s.calls, plainStreams(mux))
}

// errorCodes gives each error of a handler its code.
type errorCodes struct{ log *slog.Logger }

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

func (errorCodes) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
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
