package tasks

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

const (
	pendingTimeout = 30 * time.Minute
	// retryDelay spaces out the rejections of a guest's task that fits nowhere, and the tries to resolve one.
	retryDelay = 30 * time.Second

	resultRetention      = 24 * time.Hour
	guestResultRetention = 2 * time.Minute
)

// reportGrace is how long a cell gets to tell a new server that a task had ended in time.
const reportGrace = 10 * time.Second

func expiry(task *model.Task) time.Time {
	switch {
	case task.State == Pending:
		return task.CreatedAt.AsTime().Add(pendingTimeout)
	case task.Guest():
		return task.CompletedAt.AsTime().Add(guestResultRetention)
	default:
		return task.CompletedAt.AsTime().Add(resultRetention)
	}
}

func nextTry(task *model.Task) time.Time { return task.UpdatedAt.AsTime().Add(retryDelay) }

// Expire returns a task as time has left it, or nil if it is to be deleted.
func Expire(task *model.Task, now time.Time) *model.Task {
	task = clampTimes(task, now)
	switch expired := !now.Before(expiry(task)); {
	case task.State == Pending && expired && !task.Release: // A release waits as long as its deploy does.
		return end(task, failed("not started within time limit"), now)
	case Ended(task) && expired:
		return nil
	case task.State == Resolving && !now.Before(nextTry(task)):
		// The client that took it has not deleted it, so another gets the chance.
		return change(task, Completed, now)
	default:
		return task
	}
}

// Wake is when Expire or Unplaced may next change a task, or zero.
func Wake(task *model.Task) time.Time {
	if task.State == Running || task.State == Pending && task.Release {
		return time.Time{}
	}
	retries := task.State == Resolving || task.State == Pending && task.Guest() && task.Problem != ""
	if retries && nextTry(task).Before(expiry(task)) {
		return nextTry(task)
	}
	return expiry(task)
}

// Deadline is when a running task has had its time, or zero. UpSince is since when the server could
// hear of its end.
func Deadline(task *model.Task, upSince time.Time) time.Time {
	if task.State != Running || task.Timeout == nil {
		return time.Time{}
	}
	deadline := task.UpdatedAt.AsTime().Add(task.Timeout.AsDuration())
	if reportedBy := upSince.Add(reportGrace); upSince.After(task.UpdatedAt.AsTime()) && reportedBy.After(deadline) {
		return reportedBy
	}
	return deadline
}

// TimeOut fails a task that has passed its Deadline.
func TimeOut(task *model.Task, upSince, now time.Time) *model.Task {
	if deadline := Deadline(task, upSince); deadline.IsZero() || now.Before(deadline) {
		return task
	}
	return end(task, failed("timed out after "+task.Timeout.AsDuration().String()), now)
}

// Unplaced notes why a pending task fits nowhere. It fails at once if it can never fit. Otherwise one of our own
// just waits, and a guest's is rejected, at most once in each retryDelay however often the cells change.
func Unplaced(task *model.Task, reason string, now time.Time) *model.Task {
	if task.Spec.GetObstacle() != "" {
		return end(task, failed(reason), now)
	}
	if task.Guest() && (task.Problem == "" || !now.Before(nextTry(task))) {
		if rejected, err := Reject(task, reason, now); err == nil {
			task = rejected
		}
	}
	if task.State == Pending && task.Problem != reason {
		task = proto.CloneOf(task)
		task.Problem = reason
	}
	return task
}
