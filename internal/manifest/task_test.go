package manifest

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay-run/belay/internal/core/model"
)

func TestReleaseAndJobs(t *testing.T) {
	for _, kind := range []string{"App", "StatefulApp"} {
		got := mustLoad(t, minimal+"kind: "+kind+`
release: [migrate, "${app.db}"]
release_timeout: 10m
jobs:
  nightly: {schedule: "0 3 * * *", command: [report], timeout: 2h}
  send_mail: {schedule: "@every 90s", command: mail --all}
`, nil)
		wantEqual(t, got.Spec.Release, &model.Command{Args: []string{"migrate", "${app.db}"}})
		wantEqual(t, got.Spec.ReleaseTimeout, durationpb.New(10*time.Minute))
		wantEqual(t, got.Spec.Jobs, map[string]*model.Job{
			"nightly": {
				Schedule: "0 3 * * *",
				Command:  &model.Command{Args: []string{"report"}},
				Timeout:  durationpb.New(2 * time.Hour),
			},
			"send_mail": {Schedule: "@every 90s", Command: &model.Command{Shell: "mail --all"}},
		})
		checkRoundTrip(t, got)
	}
	usual := filled(mustLoad(t, minimal+"release: migrate\njobs: {a: {schedule: '@daily', command: report}}", nil))
	wantEqual(t, usual.Spec.ReleaseTimeout.AsDuration()+usual.Spec.Jobs["a"].Timeout.AsDuration(), 2*time.Hour)
	wantEqual(t, strings.Contains(Format(usual), "timeout"), false)
}

func TestBadReleasesAndJobs(t *testing.T) {
	job := func(schedule string) string { return "jobs: {a: {command: x, schedule: '" + schedule + "'}}" }
	for text, want := range map[string]string{
		"release: []":                               "release: there is nothing to run",
		"release_timeout: 1m":                       "release_timeout: the app has no release",
		"jobs: [a]":                                 "jobs: expected a mapping",
		"jobs: {a: {command: x}}":                   "jobs.a: the job has no schedule",
		"jobs: {a: {schedule: '@daily'}}":           "jobs.a: the job has no command",
		"jobs: {a: {shedule: '@daily'}}":            `did you mean "schedule"?`,
		"jobs: {a b: {schedule: x, command: x}}":    `"a b" is not a valid job name`,
		"jobs:\n  a:\n    schedule: */5 * * * *\n":  "put the value in quotes",
		"jobs:\n  a:\n    schedule: @daily\n":       "quotes",
		job("0 0 3 * * *"):                          `jobs.a.schedule: "0 0 3 * * *" is not a minute, an hour,`,
		job("0 24 * * *"):                           `"24" is not a valid hour; use 0 to 23`,
		job("0 0 * * 8"):                            `"8" is not a valid day of the week; use 0 to 7, where both`,
		job(", * * * *"):                            `"," is not a valid minute`,
		job("*/0 * * * *"):                          `"*/0" is not a valid minute`,
		job("0 0 30 2 *"):                           `"0 0 30 2 *" would never run`,
		job("TZ=UTC"):                               "a schedule has no time zone",
		job("CRON_TZ=Europe/Paris 0 3 * * *"):       "a schedule has no time zone",
		job("@reboot"):                              `"@reboot" is not the name of a schedule`,
		job("@every 1d"):                            `"1d" is not a duration`,
		job("@every 1500ms"):                        "a job cannot run every 1.5s",
		job("@every -1h"):                           "a job cannot run every -1h",
		job(strings.Repeat("1,", 300) + " * * * *"): "the schedule is too long",
	} {
		if _, err := loadText(minimal+text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
