package cli

import (
	"context"
	"errors"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/client"
)

// rpc has the API's methods. A command names one as in read(ctx, s, rpc.ListApps, request).
type rpc struct {
	apiv1.ClusterServiceClient
	apiv1.OverviewServiceClient
	apiv1.SourceServiceClient
}

func (s *session) connect() (rpc, error) {
	if s.client == nil {
		var err error
		s.config, err = client.FindConfig()
		if err != nil {
			return rpc{}, err
		}
		s.client, err = client.New(s.config)
		if err != nil {
			return rpc{}, err
		}
	}
	return rpc{s.client.Cluster, s.client.Overview, s.client.Sources}, nil
}

// method is a call of the API that has one answer.
type method[Request, Response any] func(rpc, context.Context, *Request) (*Response, error)

func call[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	api, err := s.connect()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, client.CallTimeout)
	defer cancel()
	ctx, info := connect.NewClientContext(ctx)
	response, err := m(api, ctx, request)
	s.history = info.ResponseHeader().Get(apiv1.HistoryHeader)
	s.reachedServer = s.reachedServer || err == nil
	return response, err
}

// tryList makes a call that needs no arguments, for a caller that can do without the answer. It is nil after an error.
func tryList[Request, Response any](ctx context.Context, s *session, m method[Request, Response]) *Response {
	response, _ := call(ctx, s, m, new(Request))
	return response
}

// tryStatus is tryList for an app's status.
func (s *session) tryStatus(ctx context.Context, app string) *apiv1.GetStatusResponse {
	status, _ := call(ctx, s, rpc.GetStatus, &apiv1.GetStatusRequest{App: app})
	return status
}

// read makes a call that changes nothing.
func read[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	response, err := call(ctx, s, m, request)
	return response, withAdvice(err)
}

// readBeforeWrite is read for a command that goes on to change something. If the user interrupts it, the error says
// that nothing was changed.
func readBeforeWrite[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	response, err := read(ctx, s, m, request)
	if err != nil && ctx.Err() != nil {
		return nil, interrupted(ctx, "the server's answer; nothing was changed")
	}
	return response, err
}

// write makes a call that changes something. It is never sent again. If the answer is lost, the error says that the
// change may or may not have been stored.
func write[Request, Response any](
	ctx context.Context, s *session, m method[Request, Response], request *Request,
) (*Response, error) {
	const uncertain = "The change may or may not have been stored. `belay events` shows what was."
	response, err := call(ctx, s, m, request)
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		return nil, interrupted(ctx, "the server's answer\n"+uncertain)
	case client.Transient(err) && !unreachable(err) && !changedNothing(err):
		return nil, advise(err, uncertain)
	default:
		return nil, withAdvice(err)
	}
}

// changedNothing reports whether the server says that it failed before it stored anything.
func changedNothing(err error) bool {
	refusal, ok := errors.AsType[*connect.Error](err)
	return ok && refusal.Meta().Get(apiv1.UntouchedHeader) != ""
}
