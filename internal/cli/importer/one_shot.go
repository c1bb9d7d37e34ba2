package importer

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
)

// isOneShot reports whether a service is meant to run to its end.
func (s *service) isOneShot() bool { return len(s.waiters) > 0 || s.triggers != nil }

// convertOneShot makes a release of a service that others wait for, and jobs of a job. Either is an app with no
// instances, unless the release can be that of a service which waits for it.
func (s *service) convertOneShot() {
	if !s.isOneShot() {
		return
	}
	s.Instances = new(int32(0))
	s.key.get("restart").consumeIf("no", "false")
	s.key.get("deploy", "restart_policy", "condition").consumeIf("none")
	// The command stays the app's command too. That shows that the entrypoint takes one, so tasks do not skip it.
	command := s.Spec.Command
	if entrypoint := s.Spec.Image.Entrypoint; command == nil && !entrypoint.Empty() {
		command = entrypoint
		s.Spec.Image.Entrypoint = &model.Command{}
	}
	switch {
	case command == nil:
		s.key.get("triggers").consume()
		s.remark(nil, "nothing runs it, since only its image knows its command; "+
			"write that as the app's release, or as one of its jobs")
	case s.triggers != nil:
		s.schedule(command)
		if len(s.Spec.Jobs) > 0 {
			s.remark(nil, "a run is stopped after %s; give the job a timeout if it may take longer", taskTimeout())
		}
	default:
		s.Spec.Release = command
		s.p.noteReleaseTimeout(s.about(nil))
		s.mergeRelease()
	}
}

// taskTimeout is how long a release or a job may take by default.
func taskTimeout() string {
	return fmt.Sprintf("%g minutes",
		model.WithDefaults(&model.Spec{Release: &model.Command{}}).ReleaseTimeout.AsDuration().Minutes())
}

func (im *importer) noteReleaseTimeout(about noteTarget) {
	im.note(about, "the release is stopped after %s; set release_timeout if it may take longer", taskTimeout())
}

func (s *service) schedule(command *model.Command) {
	s.Spec.Jobs = map[string]*model.Job{}
	for i, k := range s.key.get("triggers", "schedule").items() {
		k.get("cron").consume()
		k.get("timezone").consumeIf("UTC", "Etc/UTC")
		k.get("concurrency").consumeIf("forbid")
		if _, err := model.ParseSchedule(s.triggers.Schedule[i].Cron); err != nil {
			s.note(k, dropped+"%v", err)
			continue
		}
		s.Spec.Jobs[fmt.Sprintf("run-%d", i+1)] = &model.Job{Schedule: s.triggers.Schedule[i].Cron, Command: command}
	}
	manual := s.key.get("triggers", "manual")
	manual.consume()
	if manual.text() == "true" {
		s.note(manual, "run it by hand with `belay task run --app %s -- COMMAND`", s.Name)
	}
}

// mergeRelease makes a release that of the first waiting service in whose environment it would run the same.
func (s *service) mergeRelease() {
	startsAfter := sync.OnceValue(s.startsAfter)
	for _, waiter := range s.waiters {
		canTakeRelease := !waiter.isOneShot() && waiter.Spec.Release == nil && waiter.Spec.Stateful == nil
		if !canTakeRelease || !canRunRelease(s.Spec, waiter.Spec) {
			continue
		}
		// A release has its app's references, and what those lead to is started before it.
		if s.callsAny(startsAfter()) || waiter.callsAny(startsAfter()) {
			continue
		}
		waiter.Spec.Release = s.Spec.Release
		s.merged = true
		for i := range s.p.notes {
			if s.p.notes[i].app == s.Name {
				s.p.notes[i].app = waiter.Name
			}
		}
		s.Name = waiter.Name
		s.remark(nil, "it became the release of %s, which runs once for each new revision", waiter.Name)
		return
	}
	s.remark(nil, "it became an app with only a release, which runs when that app changes; "+
		"apps that are applied with it wait for it")
}

// startsAfter returns the services that have to start after a release, and those whose calls lead to one of them.
func (s *service) startsAfter() map[*service]bool {
	after := reachable([]*service{s}, func(first *service) []*service { return first.dependents })
	return reachable(slices.Collect(maps.Keys(after)), func(callee *service) []*service { return callee.callers })
}

// callsAny reports whether a service has the address of one of some others.
func (s *service) callsAny(others map[*service]bool) bool {
	for callee := range s.calls {
		if callee != s && others[callee] {
			return true
		}
	}
	return false
}

// reachable returns some services, and all that next leads to from them.
func reachable(from []*service, next func(*service) []*service) map[*service]bool {
	seen := map[*service]bool{}
	for len(from) > 0 {
		s := from[0]
		from = from[1:]
		if !seen[s] {
			seen[s] = true
			from = append(from, next(s)...)
		}
	}
	return seen
}

// canRunRelease reports whether an app has every setting that a release was given.
func canRunRelease(release, app *model.Spec) bool {
	for name, value := range release.Env {
		if other, set := app.Env[name]; !set || other != value {
			return false
		}
	}
	for name, file := range release.Files {
		if !proto.Equal(file, app.Files[name]) {
			return false
		}
	}
	return release.Image.Name == app.Image.Name && proto.Equal(release.Image.Entrypoint, app.Image.Entrypoint) &&
		release.Image.ShmSize <= app.Image.ShmSize && release.User == app.User && release.Dir == app.Dir &&
		release.MemoryLimit == app.MemoryLimit && release.Memory <= app.Memory
}
