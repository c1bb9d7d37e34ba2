package cli

import (
	"context"
	"errors"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

// trackedTask is a task as far as the command knows it.
type trackedTask struct {
	*session
	// task holds only the ID until the server has been heard.
	task *apiv1.Task
}

func (s *session) trackTask(id string) *trackedTask {
	return &trackedTask{session: s, task: &apiv1.Task{Id: id}}
}

// watch follows the task through any outage, until enough holds or the server has no more to tell. It
// says each new thing that the task waits for.
func (t *trackedTask) watch(ctx context.Context, enough func(*apiv1.Task) bool) error {
	request := &apiv1.WatchTaskRequest{Id: t.task.GetId()}
	err := stream(ctx, t.session, rpc.WatchTask, reconnectUntilEnd, func() *apiv1.WatchTaskRequest { return request },
		func(message *apiv1.WatchTaskResponse) error {
			task := message.GetTask()
			if task == nil {
				return nil
			}
			if task.GetWaiting() != "" && task.GetWaiting() != t.task.GetWaiting() {
				t.warn("task " + task.GetId() + " is waiting: " + task.GetWaiting())
			}
			t.task = task
			if enough(task) {
				return errStopReading
			}
			return nil
		})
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
	return t.logs(ctx, &apiv1.LogQuery{Task: t.task.GetId(), Follow: true}, reconnectUntilEnd, show)
}

// forwardOutput shows a task's lines as it wrote them: its stderr on ours, and the rest on stdout.
func (t *trackedTask) forwardOutput(stdout *screen.Printer) func([]*apiv1.LogLine) {
	return func(lines []*apiv1.LogLine) {
		for len(lines) > 0 {
			n, to := 1, stdout
			for n < len(lines) && lines[n].GetStderr() == lines[0].GetStderr() {
				n++
			}
			if lines[0].GetStderr() {
				to = t.errs
			}
			to.Print(mapSlice(lines[:n], func(line *apiv1.LogLine) screen.Line {
				return screen.Line{screen.Output(string(line.GetText()))}
			})...)
			lines = lines[n:]
		}
	}
}

// fetchOnce learns how the task stands, if JSON will tell and the server answers.
func (t *trackedTask) fetchOnce(ctx context.Context) {
	if !t.json {
		return
	}
	request := &apiv1.WatchTaskRequest{Id: t.task.GetId()}
	_ = stream(ctx, t.session, rpc.WatchTask, noReconnect, func() *apiv1.WatchTaskRequest { return request },
		func(message *apiv1.WatchTaskResponse) error {
			if task := message.GetTask(); task != nil {
				t.task = task
			}
			return errStopReading
		})
}

func (t *trackedTask) printJSON() {
	if t.json {
		screen.JSON(t.out, toTaskJSON(t.task))
	}
}

// describeWait goes after the task's name, and says how it last stood.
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
