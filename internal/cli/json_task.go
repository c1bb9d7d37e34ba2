package cli

import (
	"time"

	"github.com/belay-run/belay/internal/apiv1"
)

type taskJSON struct {
	ID          string     `json:"id"`
	State       string     `json:"state"`
	App         string     `json:"app"`
	Revision    int32      `json:"revision"`
	Command     []string   `json:"command"`
	Domain      string     `json:"domain"`
	Cell        string     `json:"cell"`
	CreatedAt   *time.Time `json:"created_at"`
	CompletedAt *time.Time `json:"completed_at"`
	Waiting     []string   `json:"waiting"`
	Failed      bool       `json:"failed"`
	Reason      string     `json:"reason"`
	ExitCode    *int32     `json:"exit_code"`
	Killed      bool       `json:"killed"`
	Release     bool       `json:"release"`
	Job         string     `json:"job"`
	Output      []string   `json:"output"`
}

// waitingList makes a list of at most one reason, as it is for an app and an operation.
func waitingList(reason string) []string {
	if reason == "" {
		return []string{}
	}
	return []string{reason}
}

func toTaskJSON(t *apiv1.Task) taskJSON {
	return taskJSON{
		ID:          t.GetId(),
		State:       enumWord(t.GetState()),
		App:         t.GetApp(),
		Revision:    t.GetRevision(),
		Command:     nonNil(commandOf(t)),
		Domain:      t.GetDomain(),
		Cell:        t.GetCell(),
		CreatedAt:   optionalTime(t.GetCreatedAt()),
		CompletedAt: optionalTime(t.GetCompletedAt()),
		Waiting:     waitingList(t.GetWaiting()),
		Failed:      t.GetFailed(),
		Reason:      t.GetReason(),
		ExitCode:    t.ExitCode,
		Release:     t.GetRelease(),
		Job:         t.GetJob(),
		Output:      nonNil(t.GetOutput()),
		Killed:      t.GetKilled(),
	}
}

func toOptionalTaskJSON(t *apiv1.Task) *taskJSON {
	if t == nil {
		return nil
	}
	return new(toTaskJSON(t))
}

type jobJSON struct {
	Name     string     `json:"name"`
	Schedule string     `json:"schedule"`
	NextRun  *time.Time `json:"next_run"`
	Waiting  []string   `json:"waiting"`
	Current  *taskJSON  `json:"current"`
	Last     *taskJSON  `json:"last"`
}

func toJobJSON(j *apiv1.Job) jobJSON {
	return jobJSON{
		Name:     j.GetName(),
		Schedule: j.GetSchedule(),
		NextRun:  optionalTime(j.GetNextRun()),
		Waiting:  waitingList(j.GetWaiting()),
		Current:  toOptionalTaskJSON(j.GetCurrent()),
		Last:     toOptionalTaskJSON(j.GetLast()),
	}
}
