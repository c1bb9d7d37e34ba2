package tasks

import (
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// NewRelease returns the task that runs a revision's release command. Package rollout says when it may start.
func NewRelease(revision *model.Revision, id string, now time.Time) *model.Task {
	spec := revision.Spec
	return New(&model.Task{
		Id:       id,
		App:      revision.App,
		Revision: revision.Number,
		Release:  true,
		Spec:     SpecInApp(spec, &model.Spec{Command: spec.Release}),
		Timeout:  spec.ReleaseTimeout,
	}, now)
}

// NewestRelease returns an app's last release, or nil. Tasks outlast a delete, so one that is older than its
// revision belonged to an earlier app of that name.
func NewestRelease(s State, app string) (newest *model.Task) {
	for task := range s.JobTasks(app, "") {
		revision := s.Revision(app, task.Revision)
		if revision != nil && !task.CreatedAt.AsTime().Before(revision.CreatedAt.AsTime()) {
			newest = task
		}
	}
	return newest
}
