package tasks

import (
	"fmt"
	"iter"

	"github.com/belay-run/belay/internal/core/model"
)

// State is the part of the store that the rules for releases and jobs read. Lookups return nil for what does not
// exist.
type State interface {
	App(name string) *model.App
	Revision(app string, number int32) *model.Revision
	Slots(app string) iter.Seq[*model.Slot]
	Cell(name string) *model.Cell
	Timetable(app string) *model.Timetable
	Task(id string) *model.Task
	Run(cell, id string) *model.Run
	// JobTasks lists the runs of a job, oldest first. For the empty name it lists the app's releases.
	JobTasks(app, job string) iter.Seq[*model.Task]
	// ManagedTasks lists an app's releases and the runs of all its jobs.
	ManagedTasks(app string) iter.Seq[*model.Task]
}

// Host is the cell on which a task may still have a process, whatever its state, or nil.
func Host(s State, task *model.Task) *model.Cell {
	if s.Run(task.GetCell(), task.GetRun()) == nil {
		return nil
	}
	return s.Cell(task.Cell)
}

// Serves reports whether any of an app's instances is known to take requests.
func Serves(s State, app string) bool {
	for slot := range s.Slots(app) {
		if slot.KnownReady(s.Cell) {
			return true
		}
	}
	return false
}

// Live reports whether a task has, or may yet get, a process.
func Live(s State, task *model.Task) bool {
	if !Ended(task) {
		return true
	}
	//mutant:ended-task-has-exited
	return Host(s, task) != nil
}

// title is what people call a release or a job's run.
func title(task *model.Task) string {
	if task.Release {
		return fmt.Sprintf("the release of revision %d", task.Revision)
	}
	return "the job " + task.Job
}

// Describe says what a live release or run of a job is doing.
func Describe(s State, task *model.Task) string {
	name := fmt.Sprintf("%s (task %s)", title(task), task.Id)
	switch cell := Host(s, task); {
	case cell.GetLost():
		return fmt.Sprintf("%s may still run on cell %s, which is silent; if that is dead, run `belay forget %[2]s`",
			name, cell.Name)
	case Ended(task):
		return name + " is stopping on " + task.Cell
	case task.State == Running:
		return name + " is running on " + task.Cell
	case task.Held != "":
		return name + " " + task.Held
	case task.Problem != "":
		return name + " fits nowhere: " + task.Problem
	default:
		return name + " is about to start"
	}
}
