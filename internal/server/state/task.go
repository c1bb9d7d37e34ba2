package state

import (
	"iter"

	"github.com/belay-run/belay/internal/core/model"
)

// Timetable finds that of an app's jobs.
func (s *Snapshot) Timetable(app string) *model.Timetable {
	return get[*model.Timetable](s, KindTimetable, app)
}

// ManagedTasks lists the releases and the jobs' runs of the apps that have had a name.
func (s *Snapshot) ManagedTasks(app string) iter.Seq[*model.Task] {
	return under(s.index.tasksByApp, app+"\x00")
}

// JobTasks lists the runs of one job, oldest first; for the empty name, the app's releases.
func (s *Snapshot) JobTasks(app, job string) iter.Seq[*model.Task] {
	return under(s.index.tasksByApp, app+"\x00"+job+"\x00")
}
