package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/control"
	"github.com/belay-run/belay/internal/model"
	"github.com/belay-run/belay/internal/state"
)

// caller is who made a request, and the means to break off its stream.
type caller struct {
	token *model.Token
	conn  *http.ResponseController
}

type callerKey struct{}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

// stopReading ends a Receive that is blocked on the caller.
func (c caller) stopReading() { _ = c.conn.SetReadDeadline(time.Unix(1, 0)) }

// hangUp ends a Send that is blocked on the caller, and the stream with it.
func (c caller) hangUp() { _ = c.conn.SetWriteDeadline(time.Unix(1, 0)) }

var accessLimits = map[model.Access]string{
	model.Access_ACCESS_ADMIN:   "an admin token cannot speak for a cell or a router",
	model.Access_ACCESS_JOIN:    "a cell token only lets a machine join; this needs an admin token",
	model.Access_ACCESS_MACHINE: "a machine's token speaks only for its own cell and router",
}

// guard lets in only tokens with the allowed access, before any of the body is read.
func guard(writer *state.Writer, allowed []model.Access, next http.Handler) http.Handler {
	errors := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		token := control.Authenticate(writer.Snapshot(), text)
		var refusal error
		switch {
		case !strings.EqualFold(scheme, "Bearer"):
			refusal = fail(connect.CodeUnauthenticated, "this call needs the header `Authorization: Bearer TOKEN`")
		case token == nil:
			refusal = fail(connect.CodeUnauthenticated, "this cluster does not know the token")
		case !slices.Contains(allowed, token.Access):
			refusal = fail(connect.CodePermissionDenied, accessLimits[token.Access])
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller{token, http.NewResponseController(w)})))
			return
		}
		_ = errors.Write(w, r, refusal) // If it fails, the caller has gone.
	})
}
