package tasks

import (
	"fmt"
	"iter"

	"github.com/belay-run/belay/internal/core/model"
)

// World is all that the rules for releases and jobs may know. Lookups return nil for what does not exist.
type World struct {
	App      func(name string) *model.App
	Revision func(app string, number int32) *model.Revision
	Task     func(id string) *model.Task
	// Of lists the runs of a job, oldest first; for the empty name, the app's releases.
	Of func(app, job string) iter.Seq[*model.Task]
	// Host is the cell on which a task may still have a process, whatever its state.
	Host func(*model.Task) *model.Cell
	// Serves reports whether any of an app's instances takes requests.
	Serves func(app string) bool
}

// Live reports whether a task has, or may yet get, a process.
func (w World) Live(task *model.Task) bool {
	if !Ended(task) {
		return true
	}
	//mutant:ended-task-has-exited
	return w.Host(task) != nil
}

// Title is what people call a release or a job's run.
func Title(task *model.Task) string {
	if task.Release {
		return fmt.Sprintf("the release of revision %d", task.Revision)
	}
	return "the job " + task.Job
}

// Standing says where a live release or run of a job is.
func (w World) Standing(task *model.Task) string {
	title := fmt.Sprintf("%s (task %s)", Title(task), task.Id)
	switch cell := w.Host(task); {
	case cell.GetLost():
		return fmt.Sprintf("%s may still run on cell %s, which is silent; if that is dead, run `belay forget %[2]s`",
			title, cell.Name)
	case Ended(task):
		return title + " is stopping on " + task.Cell
	case task.State == Running:
		return title + " is running on " + task.Cell
	case task.Held != "":
		return title + " " + task.Held
	case task.Problem != "":
		return title + " fits nowhere: " + task.Problem
	default:
		return title + " is about to start"
	}
}
