package manifest

import (
	"maps"
	"slices"

	"github.com/belay-run/belay/internal/core/model"
)

// taskFields reads what an app runs as tasks.
func (d *document) taskFields(s *model.Spec) fields {
	return fields{
		"release":         func(v value) { s.Release = d.command(v) },
		"release_timeout": func(v value) { s.ReleaseTimeout = d.duration(v) },
		"jobs":            func(v value) { s.Jobs = d.jobs(v) },
	}
}

func (d *document) jobs(v value) map[string]*model.Job {
	const example = `{schedule: "0 3 * * *", command: [./report]}`
	jobs := map[string]*model.Job{}
	for name, entry := range d.entries(v, "{nightly: "+example+"}") {
		job, problems := &model.Job{}, len(d.problems)
		d.object(entry, example, fields{
			"schedule": func(v value) { job.Schedule = d.text(v) },
			"command":  func(v value) { job.Command = d.command(v) },
			"timeout":  func(v value) { job.Timeout = d.duration(v) },
		})
		switch {
		case len(d.problems) > problems:
		case job.Schedule == "":
			d.fail(entry, "the job has no schedule", "add one, as in "+example)
		case job.Command == nil:
			d.fail(entry, "the job has no command", "add one, as in "+example)
		}
		jobs[name] = job
	}
	return jobs
}

func (w *writer) tasks(s *model.Spec) {
	usual := model.WithDefaults(&model.Spec{Release: s.Release, Jobs: map[string]*model.Job{"": {}}})
	w.command("release", s.Release)
	w.duration("release_timeout", s.ReleaseTimeout, usual.ReleaseTimeout)
	w.section("jobs", func(w *writer) {
		for _, name := range slices.Sorted(maps.Keys(s.Jobs)) {
			w.section(inline(name), func(w *writer) {
				job := s.Jobs[name]
				w.text("schedule", job.Schedule)
				w.command("command", job.Command)
				w.duration("timeout", job.Timeout, usual.Jobs[""].Timeout)
			})
		}
	})
}
