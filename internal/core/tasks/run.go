package tasks

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// This file says what becomes of a task that runs on one of our cells.

// Exit is what a cell says of the end of a run's process.
type Exit struct {
	// Interrupted says that the process did not end by itself, so its code means nothing.
	Interrupted bool
	Code        *int32
	Reason      string
	Result      []byte
	// Output is its last lines.
	Output []string
}

func (e Exit) outcome() Outcome {
	switch {
	case e.Interrupted:
		return failed(e.Reason)
	case e.Code != nil && *e.Code == 0:
		return Outcome{Result: string(e.Result), ExitCode: e.Code}
	default:
		return Outcome{Failed: true, Reason: e.Reason, ExitCode: e.Code}
	}
}

// Exited completes a task whose run has ended. A release or a job that has failed keeps the output.
func Exited(task *model.Task, run *model.Run, exit Exit, now time.Time) *model.Task {
	// This is refused if the task was cancelled or given up on meanwhile, and that outcome stands.
	if completed, err := Complete(task, run.Cell, run.Id, exit.outcome(), now); err == nil {
		task = completed
	}
	if task.Managed() && task.Failed {
		task = proto.CloneOf(task)
		task.Output = exit.Output
	}
	return task
}

// AbandonIfLost fails a task that runs on one of our cells, if that cell is lost or, being nil, forgotten.
func AbandonIfLost(task *model.Task, cell *model.Cell, now time.Time) *model.Task {
	if task.State == Running && task.Run != "" && (cell == nil || cell.Lost) {
		//mutant:retry-lost-task
		task, _ = Abandon(task, now) // It is running, so this is not refused.
	}
	return task
}
