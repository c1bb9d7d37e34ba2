package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func TestTaskTableShowsOutcomesAndReasons(t *testing.T) {
	const done = apiv1.TaskState_TASK_STATE_COMPLETED
	run := func(args ...string) *model.Command { return &model.Command{Args: args} }
	all := []*apiv1.Task{
		{
			Id:        "t1",
			State:     done,
			App:       "web",
			Cell:      "a",
			CreatedAt: ago(time.Hour),
			Command:   run("./migrate", "up"),
			ExitCode:  new(int32(0)),
		},
		{
			Id:        "t2",
			State:     apiv1.TaskState_TASK_STATE_RESOLVING,
			Domain:    "cf",
			Cell:      "a",
			CreatedAt: ago(0),
			Failed:    true,
			Reason:    "no\nroom",
		},
		{
			Id:        "t3",
			State:     apiv1.TaskState_TASK_STATE_PENDING,
			CreatedAt: ago(0),
			Command:   run("echo", strings.Repeat("x", 50)),
			Waiting:   "no cells",
		},
	}
	expect(t, joinLines(taskTable(all[:1], noon)), `
TASK  STATE      EXIT  APP  CELL  AGE  COMMAND
t1    succeeded  0     web  a     60m  ./migrate up`)
	expect(t, joinLines(taskTable(all[1:], noon)), `
TASK  STATE    EXIT  APP  CELL  AGE  COMMAND                                   REASON
t2    failed   -     -    a     0s   -                                         no\nroom
t3    pending  -     -    -     0s   echo xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx…  no cells`)
}

func TestOnlyASuccessfulTaskExits0(t *testing.T) {
	for _, c := range []struct {
		failed bool
		code   *int32
		want   int
	}{
		{false, new(int32(0)), 0}, {true, new(int32(7)), 7}, {true, new(int32(137)), 137},
		{true, nil, 1}, {true, new(int32(0)), 1}, {true, new(int32(256)), 1},
	} {
		task := &apiv1.Task{Failed: c.failed, ExitCode: c.code}
		if got := exitCode(taskError(task)); got != c.want {
			t.Errorf("{%v}: exit %d, want %d", task, got, c.want)
		}
	}
}
