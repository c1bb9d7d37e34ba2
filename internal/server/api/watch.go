package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/state"
)

// withHistory says in each answer which history its numbers belong to.
func withHistory(writer *state.Writer) connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			response, err := next(ctx, request)
			if err == nil {
				response.Header().Set(apiv1.HistoryHeader, writer.Snapshot().Term())
			}
			return response, err
		}
	}
}

// errDone ends a watch without an error.
var errDone = errors.New("the watch is done")

// feed is a state.Feed or a state.CellFeed.
type feed interface {
	Next() (last *state.Snapshot, update state.Update)
}

// watch calls step with the state as it is, and again whenever it has changed, and sends heartbeats
// between. Messages that arrive on extra are sent as they are, but after the step for any change that came before them.
func watch[Response any](
	ctx context.Context, changes feed, every time.Duration, stream *connect.ServerStream[Response], extra <-chan *Response,
	step func(last *state.Snapshot, update state.Update) error,
) error {
	heartbeat := time.NewTimer(apiv1.UntilHeartbeat(every, time.Now()))
	defer heartbeat.Stop()
	var held *Response
	for {
		last, update := changes.Next()
		outdated := update.Outdated // The snapshots are not kept through the wait.
		err := step(last, update)
		if err == nil && held != nil {
			err, held = stream.Send(held), nil
		}
		for changed := false; err == nil && !changed; {
			select {
			case <-ctx.Done():
				err = context.Cause(ctx)
			case <-heartbeat.C:
				heartbeat.Reset(apiv1.UntilHeartbeat(every, time.Now()))
				err = stream.Send(new(Response))
			case held = <-extra:
				changed = true
			case <-outdated:
				changed = true
			}
		}
		if errors.Is(err, errDone) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (s *service) WatchOperation(
	ctx context.Context,
	r *apiv1.WatchOperationRequest,
	stream *connect.ServerStream[apiv1.WatchOperationResponse],
) error {
	var sent *model.Operation
	history := r.History
	return watch(ctx, s.writer.Feed(), apiv1.Heartbeat, stream, nil,
		func(_ *state.Snapshot, update state.Update) error {
			// An operation's ID is the number of an event, which may now be another's.
			if history != "" && !update.Snapshot.FollowsEvent(history, r.Id) {
				return fail(connect.CodeOutOfRange, fmt.Sprintf(
					"the store was restored or has lost commits since operation %d began; "+
						"check what it has, and run the command again", r.Id))
			}
			history = update.Snapshot.Term()
			op := update.Snapshot.Operation(r.Id)
			if op == nil || !auth.Reaches(tokenOf(ctx), op.App) {
				return fail(connect.CodeNotFound, fmt.Sprintf("there is no operation %d", r.Id))
			}
			if op == sent {
				return nil
			}
			sent = op
			err := stream.Send(&apiv1.WatchOperationResponse{Operation: views.Operation(op)})
			if err != nil || op.Running() {
				return err
			}
			return errDone
		})
}

// WatchEvents reads the stored log, not the commits in memory, so a follower is never too slow unless the
// log itself has moved past it.
func (s *service) WatchEvents(
	ctx context.Context,
	r *apiv1.WatchEventsRequest,
	stream *connect.ServerStream[apiv1.WatchEventsResponse],
) error {
	cursor, history, token := r.Since, r.History, tokenOf(ctx)
	return watch(ctx, s.writer.Feed(), apiv1.Heartbeat, stream, nil,
		func(last *state.Snapshot, update state.Update) error {
			if history != "" && cursor != nil && !update.Snapshot.FollowsEvent(history, *cursor) {
				return fail(connect.CodeOutOfRange, fmt.Sprintf(
					"events were lost: the store was restored or has lost commits, "+
						"so the numbers up to %d may now be other events'", *cursor))
			}
			history = update.Snapshot.Term()
			for first := last == nil; ; first = false {
				events, err := s.writer.Events(ctx, update.Snapshot, cursor)
				if err != nil {
					return err
				}
				if len(events) == 0 && !first {
					break
				}
				response := &apiv1.WatchEventsResponse{History: history}
				for _, event := range events {
					response.Through, cursor = event.Seq, &event.Seq
					if auth.Reaches(token, event.App) {
						response.Events = append(response.Events, views.Event(event))
					}
				}
				if err := stream.Send(response); err != nil {
					return err
				}
			}
			if !r.Follow {
				return errDone
			}
			return nil
		})
}
