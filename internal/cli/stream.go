package cli

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/client"
)

// streamMethod is a call of the API that has a stream of answers.
type streamMethod[Request, Response any] func(
	cluster, context.Context, *Request,
) (*connect.ServerStreamForClient[Response], error)

// persistence says when a stream is opened again.
type persistence uint8

const (
	once persistence = iota
	// toTheEnd outlasts broken connections, until the server ends the stream.
	toTheEnd
	// forever takes even that end for an outage.
	forever
)

func foreverIf(follow bool) persistence {
	if follow {
		return forever
	}
	return once
}

// errEnough ends a stream that has told what was wanted.
var errEnough = errors.New("enough")

// stream shows each message of a stream, until show fails. Each time that it opens the stream it sends the
// next request. It does not wait for a server that the command has never heard from.
func stream[Request, Response any](
	ctx context.Context, s *session, m streamMethod[Request, Response], how persistence, next func() *Request, show func(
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
	away := false
	attempt := func(ctx context.Context) error {
		err := client.Follow(ctx, open, next(), func(message *Response) error {
			if away {
				s.warn(backNotice)
			}
			s.answered, away = true, false
			if err := show(message); err != nil {
				return err
			}
			return outputError(s.out.Err())
		})
		if err == nil && how == forever {
			return errHungUp
		}
		return err
	}

	err = attempt(ctx)
	if how == once || !s.answered || !client.Transient(err) {
		return withAdvice(err)
	}
	return withAdvice(client.Retry(ctx, nil, func(ctx context.Context) error {
		err := attempt(ctx)
		if client.Transient(err) && !away && ctx.Err() == nil {
			away = true
			s.warn(awayNotice(err))
		}
		return err
	}))
}
