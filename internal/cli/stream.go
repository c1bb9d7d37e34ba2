package cli

import (
	"context"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/client"
)

// streamMethod is a call of the API that has a stream of answers.
type streamMethod[Request, Response any] func(cluster, context.Context, *Request) (*connect.ServerStreamForClient[Response], error)

// stream shows each message of a stream. With follow it never ends by itself: after a broken connection
// it opens the stream again with the next request, unless there was no server to begin with.
func stream[Request, Response any](
	ctx context.Context, s *session, m streamMethod[Request, Response], follow bool, next func() *Request, show func(*Response),
) error {
	api, err := s.connect()
	if err != nil {
		return err
	}
	open := func(ctx context.Context, request *Request) (*connect.ServerStreamForClient[Response], error) {
		return m(api, ctx, request)
	}
	heard, away := false, false
	attempt := func(ctx context.Context) error {
		err := client.Follow(ctx, open, next(), func(message *Response) error {
			if away {
				s.warn(backNotice)
			}
			heard, away = true, false
			show(message)
			return outputError(s.out.Err())
		})
		if err == nil && follow {
			return errHungUp
		}
		return err
	}

	err = attempt(ctx)
	if !follow || !heard || !client.Transient(err) {
		return withAdvice(err)
	}
	return withAdvice(client.Retry(ctx, nil, func(ctx context.Context) error {
		err := attempt(ctx)
		if client.Transient(err) && !away {
			away = true
			s.warn(awayNotice(err))
		}
		return err
	}))
}
