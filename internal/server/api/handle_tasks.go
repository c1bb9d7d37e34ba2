package api

import (
	"cmp"
	"context"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/refusal"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/server/api/feeds"
	"github.com/belay-run/belay/internal/server/api/views"
	"github.com/belay-run/belay/internal/server/lookup"
	"github.com/belay-run/belay/internal/server/state"
)

func (s *service) RunTask(ctx context.Context, r *apiv1.RunTaskRequest) (*apiv1.RunTaskResponse, error) {
	if r.Job != "" {
		if r.Command != nil || len(r.Env) > 0 || r.Dir != "" || r.Memory != 0 {
			return nil, refusal.Invalid("a job runs as its manifest says, with no command, env, " +
				"dir or memory of the caller's")
		}
		return &apiv1.RunTaskResponse{}, s.commands.RunJob(ctx, r.Id, r.App, r.Job)
	}
	return &apiv1.RunTaskResponse{}, s.commands.RunTask(ctx, r.Id, r.App, &model.Spec{
		Command: r.Command,
		Env:     r.Env,
		Dir:     r.Dir,
		Memory:  r.Memory,
	})
}

func (s *service) CancelTask(ctx context.Context, r *apiv1.CancelTaskRequest) (*apiv1.CancelTaskResponse, error) {
	return &apiv1.CancelTaskResponse{}, s.commands.CancelTask(ctx, r.Id)
}

func (s *service) ListTasks(ctx context.Context, r *apiv1.ListTasksRequest) (*apiv1.ListTasksResponse, error) {
	snapshot := s.writer.Snapshot()
	response := new(apiv1.ListTasksResponse)
	token := tokenOf(ctx)
	shown := views.AppFilter(token, r.App)
	for task := range snapshot.Tasks() {
		if shown(task.App) {
			response.Tasks = append(response.Tasks, views.Task(task))
		}
	}
	// An app's tasks outlast it, so its name need not be known if there are any.
	if r.App != "" && len(response.Tasks) == 0 {
		if _, err := lookup.AppFor(snapshot, token, r.App); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(response.Tasks, func(a, b *apiv1.Task) int {
		return a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime())
	})
	return response, nil
}

// finished reports whether a task has ended and has no process that anyone could still hear from.
func finished(s *state.Snapshot, task *model.Task) bool {
	return tasks.Ended(task) && (s.Run(task.Cell, task.Run) == nil || s.Cell(task.Cell).GetLost())
}

func (s *service) WatchTask(
	ctx context.Context, r *apiv1.WatchTaskRequest, stream *connect.ServerStream[apiv1.WatchTaskResponse],
) error {
	var sent *model.Task
	return watch(ctx, s.writer.Feed(), apiv1.Heartbeat, stream, nil,
		func(_ *state.Snapshot, update state.Update) error {
			task, err := lookup.Task(update.Snapshot, r.Id)
			if err != nil && tasks.Ended(sent) {
				return errDone // A client of the BBS API has deleted it.
			}
			if err == nil && task != sent {
				sent = task
				err = stream.Send(&apiv1.WatchTaskResponse{Task: views.Task(task)})
			}
			if err == nil && finished(update.Snapshot, task) {
				return errDone
			}
			return err
		})
}

// watchTaskLogs waits, if it follows, until the task has a cell, and passes on what that cell sends.
func (s *service) watchTaskLogs(
	ctx context.Context, query *apiv1.LogQuery, stream *connect.ServerStream[apiv1.WatchLogsResponse],
) error {
	reader := &logReader{relay: s.relay, out: make(chan *apiv1.WatchLogsResponse)}
	ctx, end := context.WithCancelCause(ctx)
	defer reader.group.Wait()
	defer end(nil)
	return watch(ctx, s.writer.Feed(), apiv1.Heartbeat, stream, reader.out,
		func(_ *state.Snapshot, update state.Update) error {
			task, err := lookup.Task(update.Snapshot, query.Task)
			switch {
			case reader.query != nil && task != nil && update.Snapshot.Cell(task.Cell).GetLost():
				return cmp.Or(stream.Send(&apiv1.WatchLogsResponse{
					Warning: "some output may be missing: cell " + task.Cell + " is lost",
				}), errDone)
			case reader.query != nil:
				return nil
			case err != nil:
				return err
			case task.Run == "" && query.Follow && task.State == tasks.Pending:
				return nil
			case task.Run == "":
				return errDone
			}
			reader.query = proto.CloneOf(query)
			reader.query.App = feeds.TaskOutput(task.Run)
			reader.query.UntilExitOf = task.Run
			reader.query.Index, reader.query.Task = nil, ""
			cell := update.Snapshot.Cell(task.Cell)
			reader.group.Go(func() {
				end(reader.forwardTaskLogs(ctx, task.Cell, query.Follow && cell != nil && !cell.Lost))
			})
			return nil
		})
}

// forwardTaskLogs returns errDone once all is sent, or if the caller may retry, an error on which it should.
func (r *logReader) forwardTaskLogs(ctx context.Context, cell string, mayRetry bool) error {
	source := &logSource{cell: cell}
	err := r.dial(ctx, source, r.query)
	if err == nil {
		for message := range source.call.from {
			r.send(ctx, &apiv1.WatchLogsResponse{Lines: message.GetLogs().GetLines()})
		}
		err = source.call.err
	}
	if err != nil && mayRetry {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	if err != nil {
		r.warn(ctx, err)
	}
	return errDone
}
