package bbs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
	"github.com/belay-run/belay/internal/diego"
	"github.com/belay-run/belay/internal/diego/translate"
	"github.com/belay-run/belay/internal/server/state"
)

var taskStates = map[model.TaskState]diego.Task_State{
	tasks.Pending: diego.Task_Pending, tasks.Running: diego.Task_Running,
	tasks.Completed: diego.Task_Completed, tasks.Resolving: diego.Task_Resolving,
}

func cellOf(task *model.Task) string {
	if tasks.Ended(task) {
		return ""
	}
	return task.Cell
}

func showTask(task *model.Task) (*diego.Task, error) {
	definition := &diego.TaskDefinition{}
	if err := proto.Unmarshal(task.Definition, definition); err != nil {
		return nil, fmt.Errorf("the stored definition of task %q is damaged: %w", task.Id, err)
	}
	return &diego.Task{
		TaskDefinition:   definition,
		TaskGuid:         task.Id,
		Domain:           task.Domain,
		State:            taskStates[task.State],
		CellId:           cellOf(task),
		CreatedAt:        nanoseconds(task.CreatedAt),
		UpdatedAt:        nanoseconds(task.UpdatedAt),
		FirstCompletedAt: nanoseconds(task.CompletedAt),
		Result:           task.Result,
		Failed:           task.Failed,
		FailureReason:    task.Reason,
		RejectionCount:   task.Rejections,
		RejectionReason:  task.Rejection,
	}, nil
}

func findTask(s *state.Snapshot, guid string) (*model.Task, error) {
	if task := s.Task(guid); task.Guest() {
		return task, nil
	}
	return nil, refuse(diego.Error_ResourceNotFound, "there is no task %.200q", guid)
}

func (v versioned) listTasks(s *state.Snapshot, r *diego.TasksRequest) (*diego.TasksResponse, error) {
	response := &diego.TasksResponse{}
	for stored := range s.Tasks() {
		if !stored.Guest() || !matches(r.Domain, stored.Domain) || !matches(r.CellId, cellOf(stored)) {
			continue
		}
		task, err := showTask(stored)
		if err != nil {
			return nil, err
		}
		response.Tasks = append(response.Tasks, task.Downgrade(v.version))
	}
	return response, nil
}

func (v versioned) getTask(s *state.Snapshot, r *diego.TaskByGuidRequest) (*diego.TaskResponse, error) {
	stored, err := findTask(s, r.TaskGuid)
	if err != nil {
		return nil, err
	}
	task, err := showTask(stored)
	if err != nil {
		return nil, err
	}
	return &diego.TaskResponse{Task: task.Downgrade(v.version)}, nil
}

func (h *handler) desireTask(ctx context.Context, r *diego.DesireTaskRequest) error {
	if err := cmp.Or(checkName("task_guid", r.TaskGuid), checkDomain(r.Domain)); err != nil {
		return err
	}
	definition, err := proto.Marshal(r.TaskDefinition)
	if err != nil {
		return fmt.Errorf("encode the task's definition: %w", err)
	}
	task := &model.Task{
		Id:         r.TaskGuid,
		Domain:     r.Domain,
		Definition: definition,
		Spec:       translate.TaskSpec(r.TaskDefinition),
	}
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		if tx.Task(task.Id) != nil {
			return refuse(diego.Error_ResourceExists, "there is already a task %q", task.Id)
		}
		tx.Put(tasks.New(task, tx.Now))
		return nil
	})
}

// taskStep is one of the rules of package tasks.
type taskStep func(*model.Task, time.Time) (*model.Task, error)

// stepTask reports whether the step changed the task.
func (h *handler) stepTask(ctx context.Context, guid string, step taskStep) (bool, error) {
	return state.Ask(ctx, h.writer, func(tx *state.Tx) (bool, error) {
		before, err := findTask(tx.Snapshot, guid)
		if err != nil {
			return false, err
		}
		after, err := step(before, tx.Now)
		if err != nil {
			return false, fmt.Errorf("task %q: %w", guid, err)
		}
		tx.Put(after)
		return after != before, nil
	})
}

func (h *handler) taskLifecycle(ctx context.Context, guid string, step taskStep) error {
	_, err := h.stepTask(ctx, guid, step)
	return err
}

func (h *handler) startTask(ctx context.Context, r *diego.StartTaskRequest) (*diego.StartTaskResponse, error) {
	if err := cmp.Or(checkName("cell_id", r.CellId), h.checkCaller(r.CellId, diego.Error_InvalidRequest)); err != nil {
		return nil, err
	}
	started, err := h.stepTask(ctx, r.TaskGuid, func(task *model.Task, now time.Time) (*model.Task, error) {
		return tasks.Start(task, r.CellId, "", now)
	})
	return &diego.StartTaskResponse{ShouldStart: started}, err
}

func (h *handler) completeTask(ctx context.Context, r *diego.CompleteTaskRequest) error {
	if err := h.checkCaller(r.CellId, diego.Error_InvalidRequest); err != nil {
		return err
	}
	outcome := tasks.Outcome{Failed: r.Failed, Reason: r.FailureReason, Result: r.Result}
	return h.taskLifecycle(ctx, r.TaskGuid, func(task *model.Task, now time.Time) (*model.Task, error) {
		return tasks.Complete(task, r.CellId, "", outcome, now)
	})
}

func (h *handler) cancelTask(ctx context.Context, r *diego.TaskGuidRequest) error {
	return h.taskLifecycle(ctx, r.TaskGuid, tasks.Cancel)
}

func (h *handler) failTask(ctx context.Context, r *diego.FailTaskRequest) error {
	return h.taskLifecycle(ctx, r.TaskGuid, func(task *model.Task, now time.Time) (*model.Task, error) {
		return tasks.Fail(task, r.FailureReason, now)
	})
}

func (h *handler) rejectTask(ctx context.Context, r *diego.RejectTaskRequest) error {
	return h.taskLifecycle(ctx, r.TaskGuid, func(task *model.Task, now time.Time) (*model.Task, error) {
		// Diego blames the task's state only where the rejection would have failed it.
		if tasks.Ended(task) && task.Rejections < tasks.MaxRetries {
			return nil, refuse(diego.Error_InvalidRequest, "it has ended, and cannot be rejected")
		}
		return tasks.Reject(task, r.RejectionReason, now)
	})
}

func (h *handler) resolveTask(ctx context.Context, r *diego.TaskGuidRequest) error {
	return h.taskLifecycle(ctx, r.TaskGuid, tasks.Resolve)
}

func (h *handler) deleteTask(ctx context.Context, r *diego.TaskGuidRequest) error {
	return h.writer.Do(ctx, func(tx *state.Tx) error {
		task, err := findTask(tx.Snapshot, r.TaskGuid)
		if err != nil {
			return err
		}
		if err := tasks.MayDelete(task); err != nil {
			return refuse(diego.Error_InvalidStateTransition, "task %q is %s; only a resolving task can be deleted",
				task.Id, task.State.Word())
		}
		tx.Delete(task)
		return nil
	})
}
