package cli

import (
	"fmt"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

func commandOf(task *apiv1.Task) []string {
	if shell := task.GetCommand().GetShell(); shell != "" {
		return []string{"sh", "-c", shell}
	}
	return task.GetCommand().GetArgs()
}

func taskCompleted(task *apiv1.Task) bool {
	return task.GetState() == apiv1.TaskState_TASK_STATE_COMPLETED ||
		task.GetState() == apiv1.TaskState_TASK_STATE_RESOLVING
}

// taskOutcome is a task's state, or once it has completed, how.
func taskOutcome(task *apiv1.Task) string {
	switch {
	case !taskCompleted(task):
		return enumWord(task.GetState())
	case task.GetFailed():
		return "failed"
	default:
		return "succeeded"
	}
}

// taskPurpose says which release or job a task is, if any.
func taskPurpose(task *apiv1.Task) string {
	switch {
	case task.GetRelease():
		return fmt.Sprintf("release %d", task.GetRevision())
	case task.GetJob() != "":
		return "job " + task.GetJob()
	default:
		return ""
	}
}

// taskReason says why a task failed, and if its process had to be killed.
func taskReason(task *apiv1.Task) string {
	switch {
	case !task.GetKilled():
		return task.GetReason()
	case task.GetReason() == "":
		return "it " + killedNotice
	default:
		return task.GetReason() + "; it " + killedNotice
	}
}

// taskResultLines says how a task stands or ended, after a prefix.
func taskResultLines(prefix string, task *apiv1.Task, now time.Time) []screen.Line {
	line := screen.Line{plain(prefix), stateSpan(taskOutcome(task))}
	if taskCompleted(task) {
		line = append(line, plainf(" %s ago", ageOf(task.GetCompletedAt(), now)))
	}
	line = append(line, plainf(" (task %s)", task.GetId()))
	if task.GetFailed() {
		line = append(line, plain(": "+taskReason(task)))
	}
	const shown = 5
	output := task.GetOutput()
	return append([]screen.Line{line}, quoteOutput(output[max(0, len(output)-shown):])...)
}
