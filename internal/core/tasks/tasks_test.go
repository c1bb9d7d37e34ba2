package tasks_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
)

// replay does steps to a new task, and describes what the last one left, or its refusal.
func replay(t *testing.T, task *model.Task, steps string) string {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	task = tasks.New(task, now)
	var err error
	for step := range strings.SplitSeq(steps, ", ") {
		stored, copied := task, proto.CloneOf(task)
		verb, argument, _ := strings.Cut(step, " ")
		cell, run, _ := strings.Cut(argument, "/")
		err = nil
		switch verb {
		case "start":
			task, err = tasks.Start(task, cell, run, now)
		case "complete":
			task, err = tasks.Complete(task, cell, run, tasks.Outcome{Result: "a\xffb"}, now)
		case "cancel":
			task, err = tasks.Cancel(task, now)
		case "abandon":
			task, err = tasks.Abandon(task, now)
		case "reject":
			task, err = tasks.Reject(task, "busy", now)
		case "resolve":
			task, err = tasks.Resolve(task, now)
		case "delete":
			err = tasks.MayDelete(task)
		case "unplaced":
			task = tasks.Unplaced(task, "no room", now)
		case "wait":
			d, _ := time.ParseDuration(argument)
			now = now.Add(d)
			task = tasks.Expire(task, now)
			if task != stored && now.Before(tasks.Wake(stored)) {
				t.Errorf("it aged before its wake at %s", tasks.Wake(stored))
			}
		default:
			t.Fatalf("unknown step %q", step)
		}
		if !proto.Equal(stored, copied) {
			t.Fatalf("%s changed the stored task", step)
		}
		if err != nil {
			task = stored
		}
	}
	switch {
	case err != nil:
		return "refused: " + err.Error()
	case task == nil:
		return "gone"
	default:
		return strings.TrimSpace(fmt.Sprintf("%s, %d rejections %s%s%s",
			task.State.Word(), task.Rejections, task.Reason, task.Result, task.Problem))
	}
}

func TestAGuestsTaskFollowsDiegosStatesAndLimits(t *testing.T) {
	for steps, want := range map[string]string{
		"start a, start a":               "running, 0 rejections",
		"start a, start b":               "refused: a task that is running cannot become running",
		"start a, complete a":            "completed, 0 rejections a\ufffdb",
		"start a, complete b":            "refused: the task is running on another cell",
		"complete a":                     "refused: a task that is pending cannot become completed",
		"cancel":                         "completed, 0 rejections task was cancelled",
		"start a, cancel, complete a":    "refused: a task that is completed cannot become completed",
		"start a, abandon, start b":      "refused: a task that is completed cannot become running",
		"start a, reject, start b":       "running, 1 rejections",
		"reject, reject, reject":         "pending, 3 rejections",
		"reject, reject, reject, reject": "completed, 4 rejections busy",
		"cancel, delete":                 "refused: a task that is completed cannot become resolving",
		"cancel, resolve, resolve":       "refused: a task that is resolving cannot become resolving",
		"cancel, resolve, delete":        "resolving, 0 rejections task was cancelled",

		// Nobody else may speak for a run on one of our cells, even under that cell's name.
		"start a/run, start a":    "refused: a task that is running cannot become running",
		"start a/run, complete a": "refused: the task is running on another cell",
		"start a/run, reject":     "refused: the task is running on another cell",

		"wait 29m":                  "pending, 0 rejections",
		"wait 30m":                  "completed, 0 rejections not started within time limit",
		"start a, wait 1000h":       "running, 0 rejections",
		"cancel, wait 119s":         "completed, 0 rejections task was cancelled",
		"cancel, wait 2m":           "gone",
		"cancel, resolve, wait 30s": "completed, 0 rejections task was cancelled",
		"cancel, resolve, wait 2m":  "gone",

		"unplaced, wait 29s, unplaced":                                         "pending, 1 rejections no room",
		"unplaced, wait 30s, unplaced, wait 30s, unplaced, wait 30s, unplaced": "completed, 4 rejections no room",
	} {
		if got := replay(t, &model.Task{Domain: "d"}, steps); got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}

func TestOurOwnTaskWaitsForRoomAndKeepsItsResultForADay(t *testing.T) {
	for steps, want := range map[string]string{
		"unplaced, wait 10m, unplaced": "pending, 0 rejections no room",
		"unplaced, start a/run":        "running, 0 rejections",
		"cancel, wait 23h":             "completed, 0 rejections task was cancelled",
		"cancel, wait 24h":             "gone",
	} {
		if got := replay(t, &model.Task{}, steps); got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}

func TestATaskThatCanNeverFitFailsAtOnce(t *testing.T) {
	got := replay(t, &model.Task{Domain: "d", Spec: &model.Spec{Obstacle: "x"}}, "unplaced")
	if got != "completed, 0 rejections no room" {
		t.Error(got)
	}
}

func TestALongReasonIsCutAndMarked(t *testing.T) {
	task, err := tasks.Fail(tasks.New(&model.Task{}, time.Time{}), strings.Repeat("x", 1024), time.Time{})
	if err != nil || task.Reason != strings.Repeat("x", 1013)+"(truncated)" {
		t.Errorf("got %q, %v", task.GetReason(), err)
	}
}
