package tasks_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
)

func TestAStepOfTheClockLeavesATaskItsTime(t *testing.T) {
	began := time.Unix(1e9, 0)
	task, err := tasks.Start(tasks.New(&model.Task{Id: "migrate", Timeout: durationpb.New(time.Hour)}, began),
		"a", "run", began)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []time.Duration{48 * time.Hour, -48 * time.Hour} {
		now := began.Add(10*time.Minute + step)
		if left := tasks.Deadline(tasks.KeepTimeLeft(task, step, now), time.Time{}).Sub(now); left != 50*time.Minute {
			t.Errorf("after a step of %s it has %s left", step, left)
		}
	}
}
