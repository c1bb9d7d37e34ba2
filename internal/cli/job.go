package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/cli/screen"
)

// taskPurpose says which release or job a task is, if any.
func taskPurpose(task *apiv1.Task) string {
	switch {
	case task.GetRelease():
		return fmt.Sprintf("release %d", task.GetRevision())
	case task.GetJob() != "":
		return "job " + task.GetJob()
	default:
		return ""
	}
}

// releaseEffects says which releases come before a change reaches the instances.
func releaseEffects(change *apiv1.Change) string {
	switch releases := change.GetReleases(); {
	case len(releases) == 0:
		return ""
	case slices.Equal(releases, []string{change.GetAfter().GetName()}):
		return "; its release runs first"
	case len(releases) == 1:
		return "; the release of " + releases[0] + " runs first"
	default:
		return "; the releases of " + firstFew(releases) + " run first"
	}
}

func releaseLines(task *apiv1.Task, now time.Time) []screen.Line {
	if task == nil {
		return nil
	}
	return statusField("Release", "", taskResultLines(fmt.Sprintf("of revision %d ", task.GetRevision()), task, now)...)
}

// taskResultLines says how a task stands or ended, after a lead.
func taskResultLines(lead string, task *apiv1.Task, now time.Time) []screen.Line {
	line := screen.Line{screen.Plain.Text(lead), stateSpan(taskOutcome(task))}
	if taskCompleted(task) {
		line = append(line, screen.Plain.Textf(" %s ago", age(now.Sub(task.GetCompletedAt().AsTime()))))
	}
	line = append(line, screen.Plain.Textf(" (task %s)", task.GetId()))
	if task.GetFailed() {
		line = append(line, screen.Plain.Text(": "+taskReason(task)))
	}
	const shown = 5
	output := task.GetOutput()
	return append([]screen.Line{line}, quoteOutput(output[max(0, len(output)-shown):])...)
}

func jobLines(jobs []*apiv1.Job, now time.Time) []screen.Line {
	var lines []screen.Line
	for _, job := range jobs {
		line := screen.Linef("%s (%s)", job.GetName(), job.GetSchedule())
		switch next := job.GetNextRun().AsTime(); {
		case job.GetNextRun() == nil:
		case next.After(now):
			line = append(line, screen.Plain.Textf(": next run at %s UTC, in %s",
				next.Format(time.DateTime), age(next.Sub(now))))
		default:
			line = append(line, screen.Plain.Textf(": next run due since %s UTC", next.Format(time.DateTime)))
		}
		lines = append(lines, line)
		if job.GetWaiting() != "" {
			lines = append(lines, screen.Line{screen.Yellow.Text("  " + job.GetWaiting())})
		}
		if job.GetLast() != nil {
			lines = append(lines, taskResultLines("  last run ", job.GetLast(), now)...)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return statusField("Jobs", "", lines...)
}
