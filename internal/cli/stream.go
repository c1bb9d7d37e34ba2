package cli

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/client"
)

// streamMethod is a call of the API that has a stream of answers.
type streamMethod[Request, Response any] func(
	rpc, context.Context, *Request,
) (*connect.ServerStreamForClient[Response], error)

// reconnectPolicy says when a stream is opened again.
type reconnectPolicy uint8

const (
	noReconnect reconnectPolicy = iota
	// reconnectUntilEnd outlasts broken connections, until the server ends the stream.
	reconnectUntilEnd
	// reconnectForever takes even that end for an outage.
	reconnectForever
)

func reconnectIf(follow bool) reconnectPolicy {
	if follow {
		return reconnectForever
	}
	return noReconnect
}

// errStopReading ends a stream that has told what was wanted.
var errStopReading = errors.New("enough")

// stream shows each message of a stream, until show fails. Each time that it opens the stream it sends the
// next request. It does not wait for a server that the command has never heard from.
func stream[Request, Response any](
	ctx context.Context, s *session, m streamMethod[Request, Response], how reconnectPolicy, next func() *Request, show func(
		*Response,
	) error,
) error {
	api, err := s.connect()
	if err != nil {
		return err
	}
	open := func(ctx context.Context, request *Request) (*connect.ServerStreamForClient[Response], error) {
		return m(api, ctx, request)
	}
	disconnected := false
	attempt := func(ctx context.Context) error {
		err := client.Follow(ctx, open, next(), func(message *Response) error {
			if disconnected {
				s.warn(reconnectedNotice)
			}
			s.reachedServer, disconnected = true, false
			if err := show(message); err != nil {
				return err
			}
			return outputError(s.out.Err())
		})
		if err == nil && how == reconnectForever {
			return errStreamClosed
		}
		return err
	}

	err = attempt(ctx)
	if how == noReconnect || !s.reachedServer || !client.Transient(err) {
		return withAdvice(err)
	}
	return withAdvice(client.Retry(ctx, nil, func(ctx context.Context) error {
		err := attempt(ctx)
		if client.Transient(err) && !disconnected && ctx.Err() == nil {
			disconnected = true
			s.warn(outageNotice(err))
		}
		return err
	}))
}
