package state

import (
	"iter"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

// Timetable finds the timetable of an app's jobs.
func (s *Snapshot) Timetable(app string) *model.Timetable {
	return timetables.Get(s, app)
}

// ManagedTasks lists the releases and the jobs' runs of the apps that have had a name.
func (s *Snapshot) ManagedTasks(app string) iter.Seq[*model.Task] {
	return sorted.Under(&s.index.tasksByApp, app+"\x00")
}

// JobTasks lists the runs of one job, oldest first; for the empty name, the app's releases.
func (s *Snapshot) JobTasks(app, job string) iter.Seq[*model.Task] {
	return sorted.Under(&s.index.tasksByApp, app+"\x00"+job+"\x00")
}

// Task finds a task.
func (s *Snapshot) Task(id string) *model.Task { return tasks.Get(s, id) }

// Tasks lists the tasks.
func (s *Snapshot) Tasks() iter.Seq[*model.Task] { return tasks.List(s, "") }

// Run finds a task's run on a cell.
func (s *Snapshot) Run(cell, id string) *model.Run { return runs.Get(s, cell+"/"+id) }

// RunsOn lists the runs on a cell.
func (s *Snapshot) RunsOn(cell string) iter.Seq[*model.Run] {
	return runs.List(s, cell+"/")
}
