package model

// Managed reports whether a task is a release or a run of a job.
func (t *Task) Managed() bool { return t.GetRelease() || t.GetJob() != "" }

// Guest reports whether a task came through a guest's API, and not through belay's own.
func (t *Task) Guest() bool { return t.GetDomain() != "" }
