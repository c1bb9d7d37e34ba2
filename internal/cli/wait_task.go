package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

// trackedTask is a task as far as the command knows it.
type trackedTask struct {
	*session
	// task holds only the ID until the server has answered.
	task *apiv1.Task
}

func (s *session) trackTask(id string) *trackedTask {
	return &trackedTask{session: s, task: &apiv1.Task{Id: id}}
}

func (t *trackedTask) watchRequest() *apiv1.WatchTaskRequest {
	return &apiv1.WatchTaskRequest{Id: t.task.GetId()}
}

// watch follows the task through any outage, until done holds or the server ends the stream. It reports each new
// thing that the task waits for.
func (t *trackedTask) watch(ctx context.Context, done func(*apiv1.Task) bool) error {
	update := func(message *apiv1.WatchTaskResponse) error {
		task := message.GetTask()
		if task == nil {
			return nil
		}
		if task.GetWaiting() != "" && task.GetWaiting() != t.task.GetWaiting() {
			t.warn("task " + task.GetId() + " is waiting: " + task.GetWaiting())
		}
		t.task = task
		if done(task) {
			return errStopReading
		}
		return nil
	}
	err := stream(ctx, t.session, rpc.WatchTask, reconnectUntilEnd, t.watchRequest, update)
	switch {
	case errors.Is(err, errStopReading):
		return nil
	case err == nil && !taskCompleted(t.task):
		return errStreamClosed
	default:
		return err
	}
}

// awaitEnd waits until the task has completed and its process has gone.
func (t *trackedTask) awaitEnd(ctx context.Context) error {
	return t.watch(ctx, func(*apiv1.Task) bool { return false })
}

// followOutput shows all that the task writes, and returns after its last line.
func (t *trackedTask) followOutput(ctx context.Context, show func([]*apiv1.LogLine)) error {
	err := t.watch(ctx, func(task *apiv1.Task) bool { return task.GetState() != apiv1.TaskState_TASK_STATE_PENDING })
	if err != nil {
		return err
	}
	return t.streamLogs(ctx, &apiv1.LogQuery{Task: t.task.GetId(), Follow: true}, reconnectUntilEnd, show)
}

// forwardOutput shows a task's lines as it wrote them: its stderr on stderr, and the rest with the progress.
func (t *trackedTask) forwardOutput(lines []*apiv1.LogLine) {
	for len(lines) > 0 {
		n := 1
		for n < len(lines) && lines[n].GetStderr() == lines[0].GetStderr() {
			n++
		}
		to := t.progress()
		if lines[0].GetStderr() {
			to = t.errs
		}
		to.Print(mapSlice(lines[:n], func(line *apiv1.LogLine) screen.Line {
			return screen.Line{screen.Output(string(line.GetText()))}
		})...)
		lines = lines[n:]
	}
}

// fetchOnce asks for the task's state, if the command is to print it as JSON. It ignores errors.
func (t *trackedTask) fetchOnce(ctx context.Context) {
	if !t.json {
		return
	}
	_ = stream(ctx, t.session, rpc.WatchTask, noReconnect, t.watchRequest,
		func(message *apiv1.WatchTaskResponse) error {
			t.task = cmp.Or(message.GetTask(), t.task)
			return errStopReading
		})
}

func (t *trackedTask) printJSON() {
	if t.json {
		screen.JSON(t.out, toJSON[taskJSON](t.task))
	}
}

// describeWait gives the task's last known state, as words that follow its name.
func (t *trackedTask) describeWait() string {
	switch {
	case t.task.GetWaiting() != "":
		return ", which is pending: " + t.task.GetWaiting()
	case t.task.GetState() == apiv1.TaskState_TASK_STATE_RUNNING:
		return " on " + t.task.GetCell()
	default:
		return ""
	}
}
