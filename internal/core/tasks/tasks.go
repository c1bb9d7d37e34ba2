// Package tasks holds the rules for commands that run at most once: their states, who may move them on,
// their retries and their expiry. It also plans the tasks that belay starts by itself, an app's releases and jobs.
//
// It is pure. Each step takes a stored task and returns a changed copy, the same task if nothing
// changes, or a refusal. A task that one of our cells has been given never becomes pending again.
//
// It guarantees that two runs of a job never have a process at once. Package rollout says when a release may start.
package tasks

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/belay-run/belay/internal/core/model"
)

// The states.
const (
	Pending   = model.TaskState_TASK_STATE_PENDING
	Running   = model.TaskState_TASK_STATE_RUNNING
	Completed = model.TaskState_TASK_STATE_COMPLETED
	Resolving = model.TaskState_TASK_STATE_RESOLVING
)

// MaxRetries is how often a rejected task is tried again.
const MaxRetries = 3

// ErrOtherCell says that a task is running on another cell than the one that speaks of it.
var ErrOtherCell = errors.New("the task is running on another cell")

// StateError says that a task's state does not allow a step.
type StateError struct{ From, To model.TaskState }

func (e *StateError) Error() string {
	return fmt.Sprintf("a task that is %s cannot become %s", e.From.Word(), e.To.Word())
}

// Outcome is how a task ended.
type Outcome struct {
	Failed   bool
	Reason   string
	Result   string
	ExitCode *int32
}

func failed(reason string) Outcome { return Outcome{Failed: true, Reason: reason} }

func change(task *model.Task, to model.TaskState, now time.Time) *model.Task {
	task = proto.CloneOf(task)
	task.State = to
	task.UpdatedAt = timestamppb.New(now)
	return task
}

// New returns a pending task, given one that has its ID, its spec and where it comes from.
func New(task *model.Task, now time.Time) *model.Task {
	task = change(task, Pending, now)
	task.CreatedAt = task.UpdatedAt
	return task
}

// Ended reports whether a task has its outcome.
func Ended(task *model.Task) bool {
	return task.GetState() == Completed || task.GetState() == Resolving
}

// Key tells a task from every other, even from one that has had its ID. It holds no space.
func Key(task *model.Task) string {
	return fmt.Sprintf("%x@%d", task.GetId(), task.GetCreatedAt().AsTime().UnixNano())
}

// Start gives a pending task to a cell. Run is the ID of its run, or empty if the cell is not one of ours.
// The same cell may ask again, which changes nothing and must start nothing.
func Start(task *model.Task, cell, run string, now time.Time) (*model.Task, error) {
	if task.State == Running && task.Cell == cell && task.Run == run {
		return task, nil
	}
	if task.State != Pending {
		return nil, &StateError{task.State, Running}
	}
	task = change(task, Running, now)
	task.Cell = cell
	task.Run = run
	task.Problem = ""
	return task, nil
}

// Complete takes the outcome from the cell that has the task. Run is as it was for Start.
func Complete(task *model.Task, cell, run string, outcome Outcome, now time.Time) (*model.Task, error) {
	if task.State != Running {
		return nil, &StateError{task.State, Completed}
	}
	if task.Cell != cell || task.Run != run {
		return nil, ErrOtherCell
	}
	return end(task, outcome, now), nil
}

// Fail ends a task that is pending or running, whoever has it.
func Fail(task *model.Task, reason string, now time.Time) (*model.Task, error) {
	if Ended(task) {
		return nil, &StateError{task.State, Completed}
	}
	return end(task, failed(reason), now), nil
}

// Cancel fails a task at a user's wish.
func Cancel(task *model.Task, now time.Time) (*model.Task, error) {
	return Fail(task, "task was cancelled", now)
}

// Abandon fails a task whose cell is lost. It may have run, so it is not tried again.
func Abandon(task *model.Task, now time.Time) (*model.Task, error) {
	return Fail(task, "cell disappeared before completion", now)
}

func end(task *model.Task, outcome Outcome, now time.Time) *model.Task {
	task = change(task, Completed, now)
	task.CompletedAt = task.UpdatedAt
	task.Problem, task.Held = "", ""
	task.Failed = outcome.Failed
	task.Reason = storable(outcome.Reason)
	task.ExitCode = outcome.ExitCode
	task.Result = strings.ToValidUTF8(outcome.Result, "\uFFFD") // A result is text.
	return task
}

// Reject says that a task was not started after all. It is pending again, or once its retries are used up
// it fails. Only the cell that holds a run knows whether it began, so a task that has one is refused.
func Reject(task *model.Task, reason string, now time.Time) (*model.Task, error) {
	if Ended(task) {
		return nil, &StateError{task.State, Pending}
	}
	if task.Run != "" {
		return nil, ErrOtherCell
	}
	task = change(task, Pending, now)
	task.Rejections++
	task.Rejection = storable(reason)
	if task.Rejections > MaxRetries {
		return end(task, failed(reason), now), nil
	}
	return task, nil
}

// Resolve lets one client deal with a completed task's result.
func Resolve(task *model.Task, now time.Time) (*model.Task, error) {
	if task.State != Completed {
		return nil, &StateError{task.State, Resolving}
	}
	return change(task, Resolving, now), nil
}

// MayDelete refuses unless a client is resolving the task.
func MayDelete(task *model.Task) error {
	if task.State != Resolving {
		return &StateError{task.State, Resolving}
	}
	return nil
}

func storable(reason string) string { return strings.ToValidUTF8(model.CutReason(reason), "") }
