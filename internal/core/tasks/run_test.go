package tasks_test

import (
	"testing"
	"time"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/tasks"
)

func TestOnlyAnExitWithZeroSucceeds(t *testing.T) {
	for name, c := range map[string]struct {
		exit            tasks.Exit
		failed, hasCode bool
	}{
		"zero":        {tasks.Exit{Code: new(int32(0))}, false, true},
		"another":     {tasks.Exit{Code: new(int32(3))}, true, true},
		"no code":     {tasks.Exit{}, true, false},
		"interrupted": {tasks.Exit{Interrupted: true, Code: new(int32(0))}, true, false},
	} {
		running := &model.Task{State: tasks.Running, Cell: "a", Run: "r", Job: "nightly"}
		c.exit.Output = []string{"last words"}
		got := tasks.Exited(running, &model.Run{Cell: "a", Id: "r"}, c.exit, time.Time{})
		keptOutput := len(got.Output) > 0
		if !tasks.Ended(got) || got.Failed != c.failed || (got.ExitCode != nil) != c.hasCode || keptOutput != c.failed {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestATaskIsAbandonedOnlyIfItsOwnCellIsLostOrForgotten(t *testing.T) {
	for name, c := range map[string]struct {
		run       string
		cell      *model.Cell
		abandoned bool
	}{
		"up":        {"r", &model.Cell{}, false},
		"lost":      {"r", &model.Cell{Lost: true}, true},
		"forgotten": {"r", nil, true},
		"external":  {"", nil, false},
	} {
		got := tasks.AbandonIfLost(&model.Task{State: tasks.Running, Cell: "a", Run: c.run}, c.cell, time.Time{})
		if got.Failed != c.abandoned {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
