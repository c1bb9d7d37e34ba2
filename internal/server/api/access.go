package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/state"
)

// caller is who made a request, and the means to break off its stream.
type caller struct {
	token *model.Token
	rule  rule
	conn  *http.ResponseController
}

type callerKey struct{}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

func tokenOf(ctx context.Context) *model.Token { return callerOf(ctx).token }

// stopReading ends a Receive that is blocked on the caller.
func (c caller) stopReading() { _ = c.conn.SetReadDeadline(time.Unix(1, 0)) }

// abort ends a Send that is blocked on the caller, and the stream with it.
func (c caller) abort() { _ = c.conn.SetWriteDeadline(time.Unix(1, 0)) }

// requireToken lets a call in only if its rule names the token's role, before any of the body is read.
func requireToken(writer *state.Writer, calls *Calls, next http.Handler) http.Handler {
	errors := connect.NewErrorWriter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, refused := authenticate(writer.Snapshot(), r)
		if refused != nil {
			calls.of(r.URL.Path).end(refused)
			_ = errors.Write(w, r, refused) // If it fails, the caller has gone.
			return
		}
		c.conn = http.NewResponseController(w)
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, c)))
	})
}

func authenticate(s *state.Snapshot, r *http.Request) (caller, error) {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, fail(connect.CodeUnauthenticated, "this call needs the header `Authorization: Bearer TOKEN`")
	}
	token := auth.Identify(s, text)
	if token == nil {
		return caller{}, fail(connect.CodeUnauthenticated,
			"this cluster does not know the token; it may have expired or been revoked")
	}
	if err := auth.CheckToken(s, token, time.Now()); err != nil {
		return caller{}, connect.NewError(connect.CodeUnauthenticated, err)
	}
	rule, known := rules[r.URL.Path]
	switch {
	case !known:
		return caller{}, fail(connect.CodeUnimplemented,
			"this server does not have that call; it may be older than its client")
	case !slices.Contains(rule.roles, token.Access):
		return caller{}, fail(connect.CodePermissionDenied, roleLimits[token.Access])
	}
	return caller{token: token, rule: rule}, nil
}

// isMachine is true of a cell or a router. Package machines checks their tokens at each step, in its own words.
func (c caller) isMachine() bool { return c.token.Access == model.Access_ACCESS_MACHINE }

func (c caller) actor() *model.Actor {
	if c.isMachine() {
		return &model.Actor{Machine: c.token.Machine}
	}
	return &model.Actor{Token: c.token.Id, Name: c.token.Name}
}

// authorize says whether the token is still good, and reaches what a request is about.
func (c caller) authorize(s *state.Snapshot, now time.Time, request any) error {
	if c.isMachine() {
		return nil
	}
	if err := auth.CheckToken(s, c.token, now); err != nil {
		return err
	}
	if len(c.token.Apps) > 0 {
		if c.rule.scope == nil {
			return denied("this needs a token that is not limited to apps")
		}
		if err := c.rule.scope(s, c.token, request); err != nil {
			return err
		}
	}
	return checkSecrets(s, c.token, request)
}

// tokenLimits holds a call that was let in to its token's apps and lifetime.
type tokenLimits struct {
	serverOnly
	writer *state.Writer
}

// WrapUnary checks a request when it has arrived, and again in the commit of any command that it leads to.
func (l tokenLimits) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		c := callerOf(ctx)
		if err := c.authorize(l.writer.Snapshot(), time.Now(), request.Any()); err != nil {
			return nil, err
		}
		admit := func(tx *state.Tx) error { return c.authorize(tx.Snapshot, tx.Now, request.Any()) }
		return next(state.OnBehalfOf(ctx, c.actor(), admit), request)
	}
}

// closeGrace is how long a stream whose token has ended may take to say so, before it is cut.
const closeGrace = 2 * time.Second

// WrapStreamingHandler checks each message from the caller, and ends the stream when its token ends.
func (l tokenLimits) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		c := callerOf(ctx)
		if c.isMachine() {
			return next(ctx, conn)
		}
		ctx, end := context.WithCancel(ctx)
		defer end()
		var watcher sync.WaitGroup
		var ended error
		watcher.Go(func() {
			ended = l.awaitTokenEnd(ctx, c.token)
			if ended != nil {
				end()
				c.stopReading()
				_ = c.conn.SetWriteDeadline(time.Now().Add(closeGrace))
			}
		})
		err := next(ctx, checkedConn{conn, c, l.writer})
		end()
		watcher.Wait()
		return cmp.Or(ended, err)
	}
}

// awaitTokenEnd returns why a token is no longer good, or nil if ctx ends first.
func (l tokenLimits) awaitTokenEnd(ctx context.Context, token *model.Token) error {
	for {
		update := l.writer.Since(nil)
		if err := auth.CheckToken(update.Snapshot, token, time.Now()); err != nil {
			return err
		}
		var expiry <-chan time.Time
		if token.ExpiresAt != nil {
			expiry = time.After(time.Until(token.ExpiresAt.AsTime()))
		}
		select {
		case <-update.Outdated:
		case <-expiry:
		case <-ctx.Done():
			return nil
		}
	}
}

// checkedConn hands on only the messages that its caller may send.
type checkedConn struct {
	connect.StreamingHandlerConn
	caller caller
	writer *state.Writer
}

func (c checkedConn) Receive(message any) error {
	if err := c.StreamingHandlerConn.Receive(message); err != nil {
		return err
	}
	return c.caller.authorize(c.writer.Snapshot(), time.Now(), message)
}
