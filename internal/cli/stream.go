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
	// reconnectUntilEnd reconnects after a broken connection, until the server ends the stream.
	reconnectUntilEnd
	// reconnectForever reconnects even after the server has ended the stream.
	reconnectForever
)

func reconnectIf(follow bool) reconnectPolicy {
	if follow {
		return reconnectForever
	}
	return noReconnect
}

// errStopReading ends a stream whose reader has what it wanted.
var errStopReading = errors.New("enough")

// errStreamClosed stands for a stream that the server closed early, as it may when it shuts down.
var errStreamClosed = connect.NewError(connect.CodeUnavailable, errors.New("the server ended the stream"))

const reconnectedNotice = "the server is back"

func outageNotice(err error) string {
	return "waiting for the server to return: " + client.Explain(err)
}

func (s *session) warnOfOutage(err error) { s.warn(outageNotice(err)) }

// stream passes each message of a stream to show, until show fails. It calls next for a request each time that it
// opens the stream. It does not wait for a server that the command has never reached.
func stream[Request, Response any](
	ctx context.Context, s *session, m streamMethod[Request, Response], policy reconnectPolicy,
	next func() *Request, show func(*Response) error,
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
			s.reachedServer = true
			disconnected = false
			if err := show(message); err != nil {
				return err
			}
			return outputError(s.out.Err())
		})
		if err == nil && policy == reconnectForever {
			return errStreamClosed
		}
		return err
	}

	err = attempt(ctx)
	if policy == noReconnect || !s.reachedServer || !client.Transient(err) {
		return withAdvice(err)
	}
	return withAdvice(client.Retry(ctx, nil, func(ctx context.Context) error {
		err := attempt(ctx)
		if client.Transient(err) && !disconnected && ctx.Err() == nil {
			disconnected = true
			s.warnOfOutage(err)
		}
		return err
	}))
}
