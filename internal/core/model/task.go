package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

// Managed reports whether a task is a release or a run of a job.
func (t *Task) Managed() bool { return t.GetRelease() || t.GetJob() != "" }

// Guest reports whether a task came through a guest's API, and not through belay's own.
func (t *Task) Guest() bool { return t.GetDomain() != "" }

// MaxJobs bounds an app's jobs.
const MaxJobs = 64

// taskTimeout is how long a release or a job may run, unless its manifest says otherwise.
const taskTimeout = time.Hour

func (s *Spec) fillTaskDefaults() {
	if s.Release != nil {
		s.ReleaseTimeout = cmp.Or(s.ReleaseTimeout, durationpb.New(taskTimeout))
	}
	for _, job := range s.Jobs {
		job.Timeout = cmp.Or(job.Timeout, durationpb.New(taskTimeout))
	}
}

// ValidateJobName accepts the same as the name of a hook.
func ValidateJobName(name string) error { return hookName.check("job name", name) }

func (v *validator) tasks(s *Spec) {
	if s.Release != nil {
		v.command("release", s.Release, s.Env)
	} else if s.ReleaseTimeout != nil {
		v.refuse("release_timeout", "add a release, or remove it", "the app has no release")
	}
	v.duration("release_timeout", s.ReleaseTimeout, MinDuration)
	if !v.countWithin("jobs", len(s.Jobs), MaxJobs) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Jobs)) {
		at, job := FieldPath("jobs").Key(name), s.Jobs[name]
		v.add(at, ValidateJobName(name))
		_, err := ParseSchedule(job.GetSchedule())
		v.add(at.Key("schedule"), err)
		v.command(at.Key("command"), job.GetCommand(), s.Env)
		v.duration(at.Key("timeout"), job.GetTimeout(), MinDuration)
	}
}

// CutReason truncates a reason that a client gave to 1 KiB, and says so at its end.
func CutReason(reason string) string {
	const most, mark = 1024, "(truncated)"
	if len(reason) < most {
		return reason
	}
	return strings.ToValidUTF8(reason[:most-len(mark)], "") + mark
}
